// Runs both suites, or the test functions that are named on the command line.

#include "tests/ui/state_test.h"
#include "tests/ui/window_test.h"

#include <QApplication>
#include <QTest>

namespace {

int run_suite(QObject& suite, QStringList arguments) {
    const auto is_name = [](const QString& word) { return !word.startsWith('-'); };
    const auto is_foreign = [&](const QString& word) {
        return is_name(word) && suite.metaObject()->indexOfSlot(qPrintable(word + "()")) < 0;
    };

    const QString program = arguments.takeFirst();
    const bool picks_tests = std::ranges::any_of(arguments, is_name);
    arguments.removeIf(is_foreign);
    if (picks_tests && std::ranges::none_of(arguments, is_name)) return 0;
    return QTest::qExec(&suite, QStringList(program) + arguments);
}

}  // namespace

int main(int argc, char** argv) {
    // On Windows, Qt Test would otherwise report only to a debugger.
    qputenv("QT_FORCE_STDERR_LOGGING", "1");
    // After an exception in a test, Qt 6.4 would start gdb again and again, and never end.
    qputenv("QTEST_DISABLE_STACK_DUMP", "1");
    const QApplication application(argc, argv);
    const ql::test::Sandbox sandbox;
    ql::test::StateTest state;
    ql::test::WindowTest window;
    return run_suite(state, QApplication::arguments()) | run_suite(window, QApplication::arguments());
}
