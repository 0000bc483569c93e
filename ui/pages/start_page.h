#pragma once

#include "ui/session.h"

#include <QListWidget>

namespace ql::ui {

class StartPage : public QWidget {
    Q_OBJECT

public:
    explicit StartPage(Session& session);

signals:
    void open_requested();
    void compare_requested();
    void library_requested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    Session& session_;
    std::vector<Source> sources_;  ///< As in the list.
    QListWidget* recent_;
    QWidget* recent_section_;
};

}  // namespace ql::ui
