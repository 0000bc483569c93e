#include "core/runtime/device.h"

#include "core/base/text.h"

#include <algorithm>

namespace ql {

Device cpu_device() {
    const auto backend = cpu_backend();
    return {.id = "cpu", .name = backend->name(), .backend = backend};
}

void choose_device(JobContext& context, std::span<const Device> devices, const std::string& id) {
    const bool numbered = id.starts_with("cuda:") && is_number(id.substr(5));
    if (id != "auto" && id != "cpu" && id != "cuda" && !numbered)
        fail(ErrorCode::Usage, "'{}' is not a device; use auto, cpu, cuda or cuda:N", id);
    context.backend = cpu_backend();
    context.gpu = nullptr;
    context.demands_gpu = false;
    if (id == "cpu") return;

    std::string problem;
    for (const Device& device : devices) {
        // The entry "cuda", without a number, stands for a driver that could not even list its cards.
        const bool meant = !numbered || device.id == id || device.id == "cuda";
        if (device.id == "cpu" || !meant) continue;
        if (device.backend) {
            context.backend = device.backend;
            context.gpu = device.gpu;
            context.demands_gpu = device.gpu && id != "auto";
            return;
        }
        if (problem.empty()) problem = device.problem;
    }

    if (id == "auto") return;
    fail_with({{RemedyKind::UseCpu}, {RemedyKind::ShowDevices}}, ErrorCode::Device,
              "device {} cannot be used: {}; use the CPU", id, problem.empty() ? "there is no such GPU" : problem);
}

}  // namespace ql
