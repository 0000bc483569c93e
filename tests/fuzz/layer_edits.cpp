#include "tests/fuzz/layer_edits.h"

#include "core/checkpoint/names.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql::test {
namespace {

constexpr std::uint64_t kMostElements = 1U << 16U;
constexpr std::size_t kMostEdits = 24;
constexpr auto kSides =
    std::to_array<std::uint64_t>({0, 1, 2, 3, 4, 5, 8, 12, 15, 16, 17, 24, 32, 48, 64, 96, 127, 128, 129, 256, 512});
constexpr auto kFields =
    std::to_array<const char*>({"convrot", "convrot_groupsize", "group_size", "per_row", "orig_shape", "shape",
                                "blocksize", "nested_blocksize", "nested_offset", "linear_dtype", "num_experts"});
constexpr auto kOtherFormats = std::to_array<const char*>({"int8_rowwise", "int8_blockwise", "int8", "hybrid_mxfp8",
                                                           "float8_e4m3fn_blockwise", "awq_w4a16", "svdquant_w4a4"});

class Editor {
public:
    Editor(std::span<const Model> layouts, std::string_view script) : script_(script), model_(pick(layouts)) {
        for (std::size_t i = 0; i < kMostEdits && !script_.empty() && !model_.tensors.empty(); ++i)
            (this->*pick(kEdits))();
    }

    const Model& model() const { return model_; }

private:
    std::size_t next() {
        if (script_.empty()) return 0;
        const auto byte = static_cast<unsigned char>(script_.front());
        script_.remove_prefix(1);
        return byte;
    }

    template <class Range>
    auto pick(const Range& range) -> decltype(range[0]) {
        return range[next() % range.size()];
    }

    Tensor& any_tensor() { return model_.tensors[next() % model_.tensors.size()]; }
    DType any_dtype() { return static_cast<DType>(next() % (static_cast<std::size_t>(DType::U64) + 1)); }
    std::string any_name() { return part(suffix_of(pick(all_roles()))); }

    Shape any_shape() {
        Shape shape(next() % 5);
        for (std::uint64_t& side : shape) side = pick(kSides);
        return shape;
    }

    /// Repeats the old bytes, so that scales and codes stay plausible.
    static void remake(Tensor& tensor, DType dtype, Shape shape) {
        const std::uint64_t bits = element_count(shape) * info(dtype).bits;
        if (element_count(shape) > kMostElements || bits % 8 != 0) return;
        std::string bytes = tensor.bytes() > 0 ? tensor.read_text() : "8";
        while (bytes.size() < bits / 8) bytes += bytes;
        bytes.resize(bits / 8);
        tensor = literal_tensor(tensor.name, dtype, std::move(shape), std::move(bytes));
    }

    void drop() { model_.remove(std::string(any_tensor().name)); }

    void retype() {
        Tensor& tensor = any_tensor();
        remake(tensor, any_dtype(), tensor.shape);
    }

    void reshape() {
        Tensor& tensor = any_tensor();
        remake(tensor, tensor.dtype, any_shape());
    }

    /// A side changes in every tensor at once, which often leaves a sound layer of an unusual size.
    void resize() {
        const std::uint64_t from = pick(kSides);
        const std::uint64_t to = pick(kSides);
        for (Tensor& tensor : model_.tensors) {
            Shape shape = tensor.shape;
            std::ranges::replace(shape, from, to);
            if (&tensor != description_of(model_)) remake(tensor, tensor.dtype, shape);
        }
    }

    void set_side() {
        Tensor& tensor = any_tensor();
        Shape shape = tensor.shape;
        if (shape.empty()) return;
        const std::size_t axis = next() % shape.size();
        shape[axis] = pick(kSides);
        remake(tensor, tensor.dtype, shape);
    }

    void add() {
        Tensor tensor = filled(next() % 8 == 0 ? part("bias") : any_name(), DType::F32, {});
        remake(tensor, DType::F32, any_shape());
        model_.add(tensor);
    }

    void rename() {
        Tensor tensor = any_tensor();
        model_.remove(tensor.name);
        tensor.name = any_name();
        model_.add(tensor);
    }

    void poke() {
        const Tensor& tensor = any_tensor();
        if (tensor.bytes() == 0) return;
        const std::size_t offset = next() % tensor.bytes();
        const std::size_t length = std::min(pick(kSides), tensor.bytes() - offset);
        model_.poke(std::string(tensor.name), offset, std::string(length, static_cast<char>(next())));
    }

    void set_field(const char* field, const Json& value) {
        const Tensor* description = description_of(model_);
        Json fields = description != nullptr ? Marker(description->read_text()).json() : Json::object();
        if (value.is_null()) fields.erase(field);
        else fields[field] = value;
        model_.add(
            text_tensor(description != nullptr ? description->name : part(suffix_of(Role::Marker)), fields.dump()));
    }

    void edit_field() {
        const char* field = pick(kFields);
        const std::array<Json, 4> values{Json(), Json(true), Json(pick(kSides)), Json(any_shape())};
        set_field(field, pick(values));
    }

    void edit_format() {
        const std::string_view name = next() % 2 == 0 ? pick(all_formats()).comfy.marker_name : pick(kOtherFormats);
        set_field("format", name.empty() ? Json() : Json(name));
    }

    void copy_marker_to_header() {
        const Tensor* description = description_of(model_);
        if (description == nullptr) return;
        const std::string name = std::string(next() % 2 == 0 ? "" : kDiffusionPrefix) + kLayer;
        model_.metadata[kMarkerHeaderKey] = Json{{"layers", {{name, Marker(description->read_text()).json()}}}}.dump();
    }

    void add_legacy_flag() { model_.add(filled("scaled_fp8", DType::F8E4M3, {next() % 3})); }

    static constexpr std::array kEdits{&Editor::drop,
                                       &Editor::retype,
                                       &Editor::reshape,
                                       &Editor::resize,
                                       &Editor::set_side,
                                       &Editor::add,
                                       &Editor::rename,
                                       &Editor::poke,
                                       &Editor::edit_field,
                                       &Editor::edit_format,
                                       &Editor::copy_marker_to_header,
                                       &Editor::add_legacy_flag};

    std::string_view script_;
    Model model_;
};

}  // namespace

const Tensor* description_of(const Model& model) {
    const auto found = std::ranges::find_if(model.tensors, [](const Tensor& tensor) {
        return tensor.name.ends_with(suffix_of(Role::Marker)) || has(tensor.name, "quant_state");
    });
    return found == model.tensors.end() ? nullptr : &*found;
}

Model edited_layer(std::span<const Model> layouts, std::string_view script) { return Editor(layouts, script).model(); }

}  // namespace ql::test
