#include "tests/ui/window_test.h"

#include <QApplication>
#include <QSettings>
#include <QTest>

namespace ql::test {

std::unique_ptr<Worker> HeldBackend::make_worker() const {
    std::unique_lock lock(mutex_);
    holding_ = true;
    opened_.wait(lock, [this] { return open_; });
    return cpu_backend()->make_worker();
}

void HeldBackend::open() {
    const std::scoped_lock lock(mutex_);
    open_ = true;
    opened_.notify_all();
}

void WindowTest::init() {
    QSettings().clear();
    QSettings().setValue("device", "cpu");
    folder_ = std::make_unique<Folder>();
    model_ = {{weight("norm", {256})}, {{"config", "kept"}}};
    for (const int block : {0, 2, 10}) {
        for (const char* role : {"attn", "mlp"})
            model_.add(weight(fmt::format("blocks.{}.{}", block, role), {256, 256}));
    }
    source_ = *folder_ / "model_bf16.safetensors";
    output_ = *folder_ / "model_int8_convrot.safetensors";
    model_.write(source_);
    held_ = std::make_shared<HeldBackend>();
    user_ = std::make_unique<WindowDriver>(
        std::vector<Device>{cpu_device(), {.id = "cuda:0", .name = "Held", .backend = held_}});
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

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    const ql::test::Sandbox sandbox;
    ql::test::WindowTest test;
    return QTest::qExec(&test, argc, argv);
}
