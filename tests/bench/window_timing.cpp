#include "tests/bench/window_timing.h"

#include <QApplication>
#include <QElapsedTimer>
#include <QFile>

namespace ql::test {
namespace {

double process_status(const QString& field) {
    QFile status("/proc/self/status");
    if (!status.open(QIODevice::ReadOnly)) return 0;
    return QString(status.readAll()).section(field + ':', 1).simplified().section(' ', 0, 0).toDouble();
}

}  // namespace

double milliseconds(const std::function<void()>& action) {
    QElapsedTimer clock;
    clock.start();
    action();
    QApplication::processEvents();
    return static_cast<double>(clock.nsecsElapsed()) / 1e6;
}

double longest_stall(const std::function<void()>& action) {
    // What came before must have been painted.
    pause(100);

    QTimer beat;
    QElapsedTimer clock;
    qint64 longest = 0;
    QObject::connect(&beat, &QTimer::timeout, [&] { longest = std::max(longest, clock.restart()); });
    beat.start(1);
    clock.start();
    action();
    // What the action has left to paint counts too.
    pause(300);
    return static_cast<double>(longest);
}

void report(std::string_view what, double value, std::string_view unit) {
    fmt::print("| {} | {:.0f} {} |\n", what, value, unit);
    std::fflush(stdout);
}

double peak_megabytes() { return process_status("VmHWM") * 1.024e-3; }

void forget_peak_memory() {
    QFile marks("/proc/self/clear_refs");
    if (marks.open(QIODevice::WriteOnly)) marks.write("5");
}

double thread_count() { return process_status("Threads"); }

void pause(int duration) {
    QEventLoop loop;
    QTimer::singleShot(duration, Qt::PreciseTimer, &loop, &QEventLoop::quit);
    loop.exec();
}

}  // namespace ql::test
