#pragma once

#include <QTabBar>
#include <QTabWidget>

namespace ql::ui {

/// Tabs of one width, so that a count in one title does not move the others.
class PageTabs : public QTabWidget {
public:
    PageTabs() { setTabBar(new EvenTabBar); }

private:
    class EvenTabBar : public QTabBar {
    protected:
        QSize tabSizeHint(int index) const override {
            return {fontMetrics().horizontalAdvance("Health (99 errors)") + 24, QTabBar::tabSizeHint(index).height()};
        }
    };
};

}  // namespace ql::ui
