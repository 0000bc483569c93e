#include "core/request/node_installer.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/container/report_file.h"
#include "core/os/paths.h"

#include <cstdint>
#include <span>

namespace ql {

/// In the order of QL_NODE_FILES.
std::span<const std::span<const std::uint8_t>> embedded_node();

namespace {

Path custom_nodes_in(const Path& comfyui) {
    for (const char* parent : {".", "ComfyUI", ".."}) {
        const Path folder = os::normal(os::absolute(comfyui) / parent / "custom_nodes");
        if (os::is_folder(comfyui) && os::is_folder(folder)) return folder;
    }
    fail(ErrorCode::Usage, "{} has no folder named custom_nodes; choose the folder of ComfyUI itself",
         to_text(comfyui));
}

}  // namespace

Path install_node(const Path& comfyui) {
    Path folder = custom_nodes_in(comfyui) / "quantlens_calibration";
    const std::vector<std::string_view> names = split(QL_NODE_FILES, ',');
    for (std::size_t i = 0; i < names.size(); ++i) {
        const std::span<const std::uint8_t> bytes = embedded_node()[i];
        write_report_file(folder / to_path(names[i]), std::string(bytes.begin(), bytes.end()));
    }
    return folder;
}

}  // namespace ql
