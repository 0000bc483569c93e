#pragma once

#include "ui/session.h"
#include "ui/widgets/table_view.h"

#include <QLabel>
#include <QPlainTextEdit>

namespace ql::ui {

/// The open file as a whole: how it was prepared, its sizes by format, and its metadata.
class FilePanel : public QWidget {
public:
    explicit FilePanel(Session& session);

private:
    void load();

    Session& session_;
    Rows* format_rows_;
    TableView* formats_;
    QLabel* origin_;
    QPlainTextEdit* metadata_;
    BackgroundJob loading_;
};

}  // namespace ql::ui
