#pragma once

#include "core/container/tensor.h"

namespace ql {

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::size_t kMaxTensors = 1'000'000;
constexpr std::size_t kMaxRank = 16;

/// Ways in which a file departs from the container's rules and can still be listed.
struct ContainerFlaws {
    std::uint64_t missing_bytes = 0;
    std::uint64_t trailing_bytes = 0;
    std::uint64_t gap_bytes = 0;
    std::vector<std::string> misaligned;
    std::vector<std::string> non_text_metadata;
};

struct Header {
    std::vector<Tensor> tensors;  ///< In the order of their data.
    Metadata metadata;
    ContainerFlaws flaws;
};

/// Reads a safetensors header. A file of another kind is refused with what it is.
Header read_header(const SourcePtr& source);

/// Throws if `start`, the first bytes of a file, shows a web page, an archive or another impostor.
void refuse_impostor(std::string_view start, const std::string& file_name);

bool has_checkpoint_extension(const Path& path);
/// For an output whose name lacks one.
std::optional<std::string> extension_warning(const Path& path);

/// Where each tensor goes in a new file, laid out as the safetensors library does.
struct FileMap {
    std::string header;                  ///< With its length field and padding.
    std::vector<std::uint64_t> offsets;  ///< From the start of the file, one per tensor given.
    std::uint64_t size = 0;
};

FileMap lay_out(std::span<const Tensor> tensors, const Metadata& metadata);

}  // namespace ql
