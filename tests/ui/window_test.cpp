#include "tests/ui/window_test.h"

#include <QTest>

namespace ql::test {

void WindowTest::init() {
    set_up();
    user_ = std::make_unique<WindowDriver>(devices());
    wait_for("the devices", [&] { return user_->window().session().devices().size() == 2; });
}

void WindowTest::cleanup() {
    held_->open();
    const bool dialog_never_came = user_ && user_->has_unused_answers();
    user_.reset();
    folder_.reset();
    QVERIFY(!dialog_never_came);
}

void WindowTest::wait_for_cell(const QString& table, const std::string& layer, std::string_view key,
                               const std::string& text) const {
    wait_for(fmt::format("{} of {} to be {}", key, layer, text),
             [&] { return user_->cell(table, layer, key) == text; });
}

}  // namespace ql::test
