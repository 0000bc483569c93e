#include "tests/ui/fixture.h"

#include <QSettings>

namespace ql::test {

void Gate::pass() {
    const std::scoped_lock lock(monitor_);
    reached_ = true;
    while (!open_) monitor_.wait();
}

void Gate::open() {
    const std::scoped_lock lock(monitor_);
    open_ = true;
    monitor_.notify_all();
}

std::unique_ptr<Worker> HeldBackend::make_worker() const {
    gate_.pass();
    return cpu_backend()->make_worker();
}

void Fixture::set_up() {
    QSettings().clear();
    QSettings().setValue("device", "cpu");
    QSettings().setValue("moreOptions", true);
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
}

}  // namespace ql::test
