#pragma once

#include "core/compare/grade.h"
#include "ui/session.h"

#include <QWidget>

#include <optional>

namespace ql::ui {

/// The few modal questions. File dialogs start where the last one ended.
class Dialogs {
public:
    using Then = std::function<void(const SaveTarget&)>;

    Dialogs(Session& session, QWidget* parent) : session_(session), parent_(parent) {}

    std::optional<Source> ask_checkpoint(const QString& title) const;
    std::vector<Source> ask_checkpoints(const QString& title) const;
    std::optional<Source> ask_model_folder(const QString& title) const;
    std::optional<Path> ask_json_file(const QString& title) const;
    std::optional<Path> ask_calibration() const;
    /// `filters` look like "CSV table (*.csv)"; a name without an extension gets the chosen one's.
    std::optional<Path> ask_new_name(const QString& title, const Path& suggestion, const QStringList& filters) const;

    /// Asks if a file is in the way, which takes a look in the background. `then` runs unless the user keeps that file.
    void confirm_target(const Path& path, Then then) const;
    /// `ask_new_name`, and then `confirm_target`.
    void ask_target(const QString& title, const Path& suggestion, const QStringList& filters, Then then) const;
    /// `confirm_target` for its destination, and then it joins the queue.
    void confirm_order(Order order) const;
    /// Asks for the name of a mended copy, and queues the repair.
    void ask_repair(const Source& source, const Checkpoint& file, const Mending& mending) const;

    std::optional<QString> ask_text(const QString& question, const QString& suggestion) const;
    /// The safe answer is the default.
    bool confirm(const QString& question, const QString& yes, const QString& no) const;

private:
    Session& session_;
    QWidget* parent_;
};

}  // namespace ql::ui
