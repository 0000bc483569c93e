#include "core/container/report_file.h"

#include "core/base/error.h"
#include "core/container/containers.h"
#include "core/container/output_file.h"

#include <algorithm>

namespace ql {
namespace {

bool holds_checkpoint(const Path& path) {
    if (!os::state_of(path)) return false;
    if (has_checkpoint_extension(path) || lower_case(to_text(path)).ends_with(".index.json")) return true;
    // Reports are text or pictures. Every container of weights has a NUL or its magic within the first bytes.
    const InputFile file(path);
    const std::string start = file.read_text(0, std::min<std::uint64_t>(file.size(), 4096));
    if (start.starts_with("\x89PNG") || start.starts_with("%PDF")) return false;
    if (start.find('\0') != std::string::npos) return true;
    return std::ranges::any_of(known_containers(),
                               [&](const Container& container) { return container.recognises(start); });
}

}  // namespace

void require_report_path(const Path& path, const std::vector<Path>& sources) {
    require_writable({path, true, sources});
    if (holds_checkpoint(path)) {
        fail(ErrorCode::Refused, "{} may be a checkpoint, and a report never replaces one; choose another name",
             to_text(path));
    }
}

void write_report_file(const Path& path, std::string_view text, const std::vector<Path>& sources) {
    require_report_path(path, sources);
    OutputFile output({path, true, sources}, text.size());
    // The path may lead somewhere only now that its folders exist.
    require_report_path(path, sources);
    output.file().write(0, bytes_of(text));
    output.commit();
}

}  // namespace ql
