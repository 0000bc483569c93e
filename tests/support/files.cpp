#include "tests/support/files.h"

#include "core/compute/kernels.h"
#include "core/container/gguf.h"
#include "core/container/safetensors.h"
#include "core/jobs/repair.h"
#include "core/os/system.h"

#include <algorithm>
#include <fstream>
#include <random>

namespace ql::test {

Folder::Folder() {
    std::random_device random;
    path_ = std::filesystem::temp_directory_path() / fmt::format("quantlens-test-{:08x}{:08x}", random(), random());
    std::filesystem::create_directories(path_);
}

Folder::~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

Path Folder::fresh(std::string_view extension) { return path_ / fmt::format("file{}{}", ++count_, extension); }

std::vector<std::string> Folder::names() const {
    std::vector<std::string> list;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path_))
        list.push_back(replace_all(to_text(entry.path().lexically_relative(path_)), "\\", "/"));
    std::ranges::sort(list);
    return list;
}

Model Model::of(const Checkpoint& checkpoint) {
    Model model{{}, checkpoint.metadata(), checkpoint.is_gguf()};
    for (const Tensor& tensor : checkpoint.tensors())
        model.add(literal_tensor(tensor.name, tensor.dtype, tensor.shape, tensor.read_text()));
    return model;
}

Tensor& Model::at(std::string_view name) {
    return tensors.at(std::ranges::find(tensors, name, &Tensor::name) - tensors.begin());
}

Model& Model::add(Tensor tensor) {
    remove(tensor.name);
    tensors.push_back(std::move(tensor));
    return *this;
}

Model& Model::remove(std::string_view name) {
    std::erase_if(tensors, [&](const Tensor& tensor) { return tensor.name == name; });
    return *this;
}

Model& Model::set_marker(const std::string& layer, const std::string& text) {
    return add(text_tensor(layer + ".comfy_quant", text));
}

Model& Model::poke(std::string_view name, std::size_t offset, std::string_view bytes) {
    at(name).source = memory_source(at(name).read_text().replace(offset, bytes.size(), bytes));
    return *this;
}

Model& Model::prefix(std::string_view prefix) {
    for (Tensor& tensor : tensors) tensor.name.insert(0, prefix);
    return *this;
}

void Model::write(const Path& path) const {
    GgufPairs pairs;
    for (const auto& [key, text] : metadata) pairs[key] = GgufValue::of_text(text);
    const FileMap layout = is_gguf ? lay_out_gguf(tensors, pairs) : lay_out_safetensors(tensors, metadata);
    std::string bytes = layout.header;
    bytes.resize(layout.size);
    for (std::size_t i = 0; i < tensors.size(); ++i)
        bytes.replace(layout.offsets[i], tensors[i].bytes(), tensors[i].read_text());
    write_bytes(path, bytes);
}

CheckpointPtr Model::save(Folder& folder) const {
    const Path path = is_gguf ? folder.fresh(".gguf") : folder.fresh();
    write(path);
    return Checkpoint::open(path);
}

std::vector<float> gaussian(std::size_t count, std::uint32_t seed) {
    // Twelve uniform numbers, because std::normal_distribution differs between standard libraries.
    std::mt19937_64 random(seed);
    std::vector<float> values(count);
    for (float& value : values) {
        std::int64_t sum = 0;
        for (int draw = 0; draw < 3; ++draw) {
            for (std::uint64_t bits = random(), i = 0; i < 4; ++i, bits >>= 16U)
                sum += static_cast<std::int64_t>(bits & 0xFFFFU) - 32768;
        }
        value = static_cast<float>(sum) * (0.02F / 65536);
    }
    return values;
}

Tensor tensor_of(std::string name, Shape shape, std::span<const float> values, DType dtype) {
    if (dtype == DType::F32) return float_tensor(std::move(name), std::move(shape), values);
    std::string bytes(2 * values.size(), '\0');
    cpu::scalar_kernels().narrow(values, dtype == DType::BF16 ? Codec::Bf16 : Codec::F16,
                                 reinterpret_cast<std::uint8_t*>(bytes.data()));
    return literal_tensor(std::move(name), dtype, std::move(shape), std::move(bytes));
}

Tensor weight(const std::string& layer, Shape shape, DType dtype) {
    std::uint32_t seed = 0;
    for (const char c : layer) seed = (seed * 31) + static_cast<unsigned char>(c);
    const auto values = gaussian(element_count(shape), seed);
    return tensor_of(layer + ".weight", std::move(shape), values, dtype);
}

Tensor filled(std::string name, DType dtype, Shape shape, char byte) {
    std::string bytes(element_count(shape) * info(dtype).bits / 8, byte);
    return literal_tensor(std::move(name), dtype, std::move(shape), std::move(bytes));
}

Model small_flux() {
    constexpr std::uint64_t kWidth = 256;
    Model model;
    const auto linear = [&](const std::string& name, std::uint64_t rows, std::uint64_t columns) {
        model.add(weight(name, {rows, columns})).add(filled(name + ".bias", DType::BF16, {rows}));
    };
    const auto norms = [&](const std::string& start) {
        for (const char* name : {"norm.query_norm.scale", "norm.key_norm.scale"})
            model.add(filled(start + name, DType::BF16, {128}));
    };

    linear("img_in", kWidth, 64);
    linear("final_layer.linear", 64, kWidth);
    for (const char* name : {"txt_in", "time_in.in_layer", "time_in.out_layer", "vector_in.in_layer",
                             "vector_in.out_layer", "final_layer.adaLN_modulation.1"})
        linear(name, kWidth, kWidth);
    for (const std::string stream : {"double_blocks.0.img_", "double_blocks.0.txt_"}) {
        for (const char* name : {"mod.lin", "attn.qkv", "attn.proj", "mlp.0", "mlp.2"})
            linear(stream + name, kWidth, kWidth);
        norms(stream + "attn.");
    }
    for (const std::string name : {"linear1", "linear2", "modulation.lin"})
        linear("single_blocks.0." + name, kWidth, kWidth);
    norms("single_blocks.0.");
    return model;
}

Model without(Model model, std::string_view start) {
    std::erase_if(model.tensors, [&](const Tensor& tensor) { return tensor.name.starts_with(start); });
    return model;
}

Model renamed(Model model, const std::string& from, const std::string& to) {
    for (Tensor& tensor : model.tensors) tensor.name = replace_all(tensor.name, from, to);
    return model;
}

Selection everything(std::string_view format) { return {.format = &format_named(format), .include = {"."}}; }

CheckpointPtr converted(Folder& folder, const CheckpointPtr& source, const Selection& selection,
                        const JobContext& context) {
    const PlanPtr plan = make_plan(source, selection);
    return Checkpoint::open(convert(plan, {folder.fresh(plan->target->extension())}, context).destination);
}

Model quantized(Folder& folder, std::string_view format, const Shape& shape) {
    return Model::of(*converted(folder, Model{{weight(kLayer, shape)}}.save(folder), everything(format)));
}

Model with_header(Model model, const std::string& layer, const std::string& marker) {
    model.metadata[kMarkerHeaderKey] = fmt::format(R"({{"layers": {{"{}": {}}}}})", layer, marker);
    return model;
}

CheckpointPtr repaired(Folder& folder, const CheckpointPtr& file, const Pin& assume) {
    const PlanPtr plan = plan_repair(file, assume).plan;
    return Checkpoint::open(convert(plan, {folder.fresh(plan->target->extension())}, {}).destination);
}

const Layer& layer_of(const Checkpoint& checkpoint, const std::string& name) {
    const auto found = std::ranges::find(checkpoint.layers(), name, &Layer::name);
    if (found == checkpoint.layers().end()) fail(ErrorCode::Usage, "no layer {}", name);
    return *found;
}

std::vector<float> values_of(const Checkpoint& checkpoint, const std::string& name) {
    const Layout& layout = layer_of(checkpoint, name).layout;
    checkpoint.require_readable(layer_of(checkpoint, name));
    std::vector<float> values(layout.rows * layout.columns);
    ReadBuffer buffer;
    const auto worker = cpu_backend()->make_worker();
    // In runs of an awkward length, so that every reader has to start in the middle of its tiles.
    for (std::uint64_t first = 0; first < layout.rows; first += 7) {
        const Rows rows = layout.read(first, std::min<std::uint64_t>(7, layout.rows - first), buffer);
        worker->decode(rows, std::span(values).subspan(first * layout.columns, rows.count()));
    }
    return values;
}

double error_between(std::span<const float> reference, std::span<const float> candidate) {
    return reference.size() == candidate.size() ? exact_sums(reference, candidate).rel_l2() : 1e9;
}

std::string read_bytes(const Path& path) {
    const InputFile file(path);
    return file.read_text(0, file.size());
}

void write_bytes(const Path& path, std::string_view bytes) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
}

std::string utf16(std::string_view ascii, bool little) {
    std::string text = little ? "\xFF\xFE" : "\xFE\xFF";
    for (const char c : ascii) text += little ? std::string{c, '\0'} : std::string{'\0', c};
    return text;
}

std::string container(std::string_view header, std::size_t data_bytes) {
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + std::string(header) +
           std::string(data_bytes, '\x38');
}

std::optional<Error> failure_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error;
    }
    return std::nullopt;
}

}  // namespace ql::test
