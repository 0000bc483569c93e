#pragma once

#include "ui/jobs/background_job.h"
#include "ui/models/table_model.h"

namespace ql::ui {

/// Decides which rows a TableModel shows. Text is matched in the background, since a pattern can take any time.
class RowFilter : public QObject {
    Q_OBJECT

public:
    explicit RowFilter(TableModel& model);

    /// Looks for the text, whatever its case, in these columns. No text passes all rows.
    void match(const QString& text, bool is_pattern, std::vector<std::size_t> columns);
    /// Passes just these rows, until the next `match`.
    void pick(std::vector<std::string> names);
    /// A test that rows must pass besides.
    void require(std::function<bool(std::size_t row)> test);

    bool busy() const { return job_.running(); }
    /// Why the pattern could not be used; empty if it could.
    const QString& problem() const { return problem_; }

signals:
    void applied();

private:
    /// The texts to search, row by row.
    using Texts = std::vector<std::string>;

    Texts texts_now() const;
    void follow_edits();
    void run();
    void apply(std::optional<std::vector<bool>> matches);

    TableModel& model_;
    std::string text_;
    bool is_pattern_ = false;
    std::vector<std::size_t> columns_;
    std::vector<std::string> picked_;
    std::function<bool(std::size_t)> required_;

    std::shared_ptr<const Texts> searched_;
    std::optional<std::vector<bool>> matches_;
    QString problem_;
    BackgroundJob job_;
};

}  // namespace ql::ui
