#include "core/runtime/device.h"

#include "core/base/text.h"

#include <algorithm>

namespace ql {

Device cpu_device() {
    const auto backend = cpu_backend();
    return {.id = "cpu", .name = backend->name(), .backend = backend};
}

void choose_device(JobContext& context, std::span<const Device> devices, const std::string& id) {
    if (id != "auto" && id != "cpu" && id != "cuda" && !(id.starts_with("cuda:") && is_number(id.substr(5)))) {
        fail(ErrorCode::Usage, "'{}' is not a device; use auto, cpu, cuda or cuda:N", id);
    }
    context.backend = cpu_backend();
    context.fall_back = false;
    if (id == "cpu") return;
    const auto wanted = [&](const Device& device) {
        return device.id != "cpu" && (device.id == id || device.id == "cuda" || !id.starts_with("cuda:"));
    };
    const auto usable =
        std::ranges::find_if(devices, [&](const Device& device) { return wanted(device) && device.backend; });
    if (usable != devices.end()) {
        context.backend = usable->backend;
        context.fall_back = id == "auto";
    } else if (id != "auto") {
        const auto named = std::ranges::find_if(devices, wanted);
        fail_with({{RemedyKind::UseCpu}, {RemedyKind::ShowDevices}}, ErrorCode::Device,
                  "device {} cannot be used: {}; use the CPU", id,
                  named != devices.end() ? named->problem : "there is no such GPU ");
    }
}

}  // namespace ql
