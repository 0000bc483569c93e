#pragma once

#include "core/batch/batch_report.h"
#include "ui/session.h"

namespace ql::ui {

/// The batch that the user is putting together, and its plan. It is remembered, so that it can go on after a restart.
class BatchDraft : public QObject {
    Q_OBJECT

public:
    /// A plan, with all about it that would take the window's thread too long to work out.
    struct Planned {
        std::shared_ptr<const BatchPlan> plan;
        Table table;
        std::string summary;
        std::vector<std::string> notes;
    };

    explicit BatchDraft(Session& session);

    const Batch& batch() const { return batch_; }
    void edit(const std::function<void(Batch&)>& change);
    /// Takes the place of the whole batch.
    void set(Batch batch);
    void load(const Path& file);

    /// It is never remembered, and holds for one start.
    bool replaces() const { return replaces_; }
    void set_replaces(bool replaces);

    /// Planning reads every model and may measure it, so it goes on only while someone looks.
    void set_watched(bool is_watched);
    void replan();
    BackgroundJob& planning() { return planning_; }
    /// Always that of the batch as it is now.
    const Planned* planned() const { return planned_.get(); }
    const std::optional<Error>& failure() const { return failure_; }

    void allow_requantizing();
    /// Whether the queue is still writing a batch into its folder.
    bool is_under_way() const;
    bool can_start() const;
    void start();

signals:
    void changed();
    /// Follows `changed` if that came of `set`.
    void replaced();
    void plan_changed();

private:
    Session& session_;
    Batch batch_;
    bool replaces_ = false;
    bool is_watched_ = false;
    std::shared_ptr<const Planned> planned_;
    std::optional<Error> failure_;
    BackgroundJob loading_;
    BackgroundJob planning_;
};

}  // namespace ql::ui
