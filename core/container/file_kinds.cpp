#include "core/base/error.h"
#include "core/container/header.h"

#include <algorithm>
#include <array>

namespace ql {

void refuse_impostor(std::string_view start, const std::string& file_name) {
    struct Impostor {
        std::string_view magic;
        std::string_view what;
    };
    static constexpr std::string_view kWebPage =
        "an HTML web page, not a checkpoint: the link led to a page, so log in if needed and use its download button";
    static constexpr std::string_view kPickle =
        "a Python pickle (a PyTorch .ckpt or .pt file), which can run code when opened; use the safetensors version of "
        "the model";
    static constexpr std::array<Impostor, 11> kImpostors{{
        {"<", kWebPage},
        {"version https://git-lfs",
         "a Git LFS pointer, not the checkpoint that it points to; run 'git lfs pull' or download the file directly"},
        {"PK\x03\x04",
         "a zip archive, probably a PyTorch pickle checkpoint (.ckpt, .pt or .bin); use the safetensors version of the "
         "model"},
        {"\x80\x02", kPickle},
        {"\x80\x03", kPickle},
        {"\x80\x04", kPickle},
        {"\x80\x05", kPickle},
        {"GGUF", "a GGUF file, which is another container; start from the safetensors version of the model"},
        {"\x1F\x8B", "a gzip archive; unpack it first"},
        {"\x89PNG", "a PNG image, not a checkpoint"},
        {"{", "JSON text, perhaps a server's error message, not a checkpoint; download it again"},
    }};
    if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
    start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
    for (const auto& impostor : kImpostors) {
        if (start.starts_with(impostor.magic)) fail(ErrorCode::InvalidFile, "{} is {}", file_name, impostor.what);
    }
}

bool has_checkpoint_extension(const Path& path) {
    const std::string extension = lower_case(to_text(path.extension()));
    return extension == ".safetensors" || extension == ".sft";
}

std::optional<std::string> extension_warning(const Path& path) {
    if (has_checkpoint_extension(path)) return std::nullopt;
    return fmt::format("ComfyUI will not load {} until its name ends in .safetensors or .sft",
                       to_text(path.filename()));
}

}  // namespace ql
