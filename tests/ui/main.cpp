// Runs both suites, or the test functions that are named on the command line.

#include "tests/ui/state_test.h"
#include "tests/ui/window_test.h"

#include <QApplication>
#include <QTest>

namespace {

int run_suite(QObject& suite, const QStringList& arguments) {
    QStringList own{arguments.front()};
    for (const QString& name : arguments.mid(1)) {
        if (suite.metaObject()->indexOfSlot(qPrintable(name + "()")) >= 0) own << name;
    }
    return arguments.size() > 1 && own.size() == 1 ? 0 : QTest::qExec(&suite, own);
}

}  // namespace

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    const ql::test::Sandbox sandbox;
    ql::test::StateTest state;
    ql::test::WindowTest window;
    return run_suite(state, QApplication::arguments()) | run_suite(window, QApplication::arguments());
}
