#pragma once

#include "core/compare/compare.h"
#include "core/jobs/convert.h"

// Making small checkpoints, and looking at what becomes of them.
namespace ql::test {

constexpr const char* kLayer = "blocks.0.attn.q";
constexpr const char* kRotatedMarker = R"({"format": "int8_tensorwise", "convrot": true, "convrot_groupsize": 256})";

/// The name of one of kLayer's tensors.
inline std::string part(std::string_view suffix) { return fmt::format("{}.{}", kLayer, suffix); }

/// Removed with all that it holds.
class Folder {
public:
    Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder();

    const Path& path() const { return path_; }
    Path operator/(std::string_view name) const { return path_ / to_path(name); }
    /// A name not used before.
    Path fresh(std::string_view extension = ".safetensors");
    /// Everything below it, hidden files too, sorted.
    std::vector<std::string> names() const;

private:
    Path path_;
    int count_ = 0;
};

/// A checkpoint in memory, to edit before saving.
struct Model {
    std::vector<Tensor> tensors;
    Metadata metadata{};
    bool is_gguf = false;  ///< Its metadata is then written as strings.

    static Model of(const Checkpoint& checkpoint);
    Tensor& at(std::string_view name);
    Model& add(Tensor tensor);
    Model& remove(std::string_view name);
    Model& set_marker(const std::string& layer, const std::string& text);
    /// Overwrites some of a tensor's bytes.
    Model& poke(std::string_view name, std::size_t offset, std::string_view bytes);
    Model& prefix(std::string_view prefix);

    void write(const Path& path) const;
    CheckpointPtr save(Folder& folder) const;
};

std::vector<float> gaussian(std::size_t count, std::uint32_t seed = 1);
/// In BF16, F16 or F32.
Tensor tensor_of(std::string name, Shape shape, std::span<const float> values, DType dtype = DType::BF16);
/// Gaussian, and different for each name.
Tensor weight(const std::string& layer, Shape shape, DType dtype = DType::BF16);
Tensor filled(std::string name, DType dtype, Shape shape, char byte = 0x38);

/// Every tensor of a Flux of one double and one single block, in sides of at most 256.
Model small_flux();
/// Without the tensors whose names start so.
Model without(Model model, std::string_view start);
Model renamed(Model model, const std::string& from, const std::string& to);

/// Every matrix in that format, whatever its name.
Selection everything(std::string_view format);
CheckpointPtr converted(Folder& folder, const CheckpointPtr& source, const Selection& selection,
                        const JobContext& context = {});
/// kLayer alone, in that format.
Model quantized(Folder& folder, std::string_view format, const Shape& shape = {32, 256});
Model with_header(Model model, const std::string& layer, const std::string& marker);
CheckpointPtr repaired(Folder& folder, const CheckpointPtr& file, const Pin& assume = {});
const Layer& layer_of(const Checkpoint& checkpoint, const std::string& name = kLayer);
std::vector<float> values_of(const Checkpoint& checkpoint, const std::string& name = kLayer);
double error_between(std::span<const float> reference, std::span<const float> candidate);

std::string read_bytes(const Path& path);
void write_bytes(const Path& path, std::string_view bytes);
/// With a byte order mark.
std::string utf16(std::string_view ascii, bool little);
/// A length field, this header and this much data.
std::string container(std::string_view header, std::size_t data_bytes = 0);

/// What `action` throws, if anything.
std::optional<Error> failure_of(const std::function<void()>& action);
inline bool has(std::string_view text, std::string_view piece) { return text.find(piece) != std::string_view::npos; }

}  // namespace ql::test
