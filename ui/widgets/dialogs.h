#pragma once

#include "core/base/path.h"

#include <QWidget>

#include <optional>

// The few modal questions. File dialogs start where the last one ended.
namespace ql::ui {

std::optional<Path> ask_checkpoint(QWidget* parent, const QString& title);
std::vector<Path> ask_checkpoints(QWidget* parent, const QString& title);
std::optional<Path> ask_folder(QWidget* parent, const QString& title);
std::optional<Path> ask_json_file(QWidget* parent, const QString& title);
/// `filters` look like "CSV table (*.csv)"; a name without an extension gets the chosen one's.
std::optional<Path> ask_save_path(QWidget* parent, const QString& title, const Path& suggestion,
                                  const QStringList& filters, bool confirm_replacing = true);

/// The safe answer is the default.
bool confirm(QWidget* parent, const QString& question, const QString& yes, const QString& no);

}  // namespace ql::ui
