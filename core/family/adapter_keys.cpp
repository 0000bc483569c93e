#include "core/family/adapter_keys.h"

#include <algorithm>
#include <array>
#include <unordered_set>

namespace ql {
namespace {

struct KeyEnding {
    std::string_view text;
    Slot slot;
    std::string_view method{};  ///< Empty for a tensor that only goes with others.
    std::size_t of_stem = 0;    ///< So many of the text's first characters belong to the stem.
    bool is_read = true;        ///< By ComfyUI.
};

constexpr auto kKeyEndings = std::to_array<KeyEnding>({
    {".lora_up.weight", Slot::Up, "LoRA"},
    {".lora_down.weight", Slot::Down, "LoRA"},
    {".lora_mid.weight", Slot::Mid, "LoRA"},
    {".lora_B.weight", Slot::Up, "LoRA"},
    {".lora_A.weight", Slot::Down, "LoRA"},
    {".lora_B.default.weight", Slot::Up, "LoRA"},
    {".lora_A.default.weight", Slot::Down, "LoRA"},
    {".lora_B", Slot::Up, "LoRA"},
    {".lora_A", Slot::Down, "LoRA"},
    {".lora.up.weight", Slot::Up, "LoRA"},
    {".lora.down.weight", Slot::Down, "LoRA"},
    {"_lora.up.weight", Slot::Up, "LoRA"},
    {"_lora.down.weight", Slot::Down, "LoRA"},
    {".lora_linear_layer.up.weight", Slot::Up, "LoRA"},
    {".lora_linear_layer.down.weight", Slot::Down, "LoRA"},
    {"_lora1.up.weight", Slot::Up, "LoRA", 6},
    {"_lora1.down.weight", Slot::Down, "LoRA", 6},
    {"_lora2.up.weight", Slot::Up, "LoRA", 6},
    {"_lora2.down.weight", Slot::Down, "LoRA", 6},
    {".hada_w1_a", Slot::Hada1A, "LoHa"},
    {".hada_w1_b", Slot::Hada1B, "LoHa"},
    {".hada_t1", Slot::Hada1Core, "LoHa"},
    {".hada_w2_a", Slot::Hada2A, "LoHa"},
    {".hada_w2_b", Slot::Hada2B, "LoHa"},
    {".hada_t2", Slot::Hada2Core, "LoHa"},
    {".lokr_w1", Slot::Kron1, "LoKr"},
    {".lokr_w1_a", Slot::Kron1A, "LoKr"},
    {".lokr_w1_b", Slot::Kron1B, "LoKr"},
    {".lokr_w2", Slot::Kron2, "LoKr"},
    {".lokr_w2_a", Slot::Kron2A, "LoKr"},
    {".lokr_w2_b", Slot::Kron2B, "LoKr"},
    {".lokr_t2", Slot::Kron2Core, "LoKr"},
    {".dora_scale", Slot::Magnitude, "DoRA"},
    {".oft_blocks", Slot::Rotation, "OFT"},
    {.text = ".oft_R.weight", .slot = Slot::Rotation, .method = "OFT", .is_read = false},
    {".a1.weight", Slot::Glora, "GLoRA"},
    {".diff", Slot::Difference, "differences"},
    {".diff_b", Slot::BiasDifference, "differences"},
    {".w_norm", Slot::Difference, "differences"},
    {".b_norm", Slot::BiasDifference, "differences"},
    {".set_weight", Slot::Replacement, "replacements"},
    {".alpha", Slot::Alpha},
    {".reshape_weight", Slot::LargerShape},
    {.text = ".lora_magnitude_vector", .slot = Slot::PeftMagnitude, .method = "DoRA", .is_read = false},
    {.text = ".lora_magnitude_vector.weight", .slot = Slot::PeftMagnitude, .method = "DoRA", .is_read = false},
    {.text = ".lora_magnitude_vector.default.weight", .slot = Slot::PeftMagnitude, .method = "DoRA", .is_read = false},
    {".lora_B.bias", Slot::UpBias},
    {"_norm.scale", Slot::NormScale, "", 5},
    {".rescale", Slot::Rotation},
    {".a2.weight", Slot::Glora},
    {".b1.weight", Slot::Glora},
    {".b2.weight", Slot::Glora},
});

std::optional<KeyEnding> ending_of(std::string_view key) {
    // Two characters rule out nearly all endings without comparing any text.
    const auto* found = std::ranges::find_if(kKeyEndings, [&](const KeyEnding& ending) {
        const std::string_view text = ending.text;
        return key.size() >= text.size() && key.back() == text.back() &&
               key[key.size() - text.size()] == text.front() && key.ends_with(text);
    });
    if (found != kKeyEndings.end()) return *found;

    // PEFT puts the name that the trainer gave the adapter where "default" would stand.
    for (const auto& [factor, slot] : {std::pair(".lora_A.", Slot::Down), std::pair(".lora_B.", Slot::Up)}) {
        const std::size_t start = key.rfind(factor);
        if (start != std::string_view::npos && key.ends_with(".weight"))
            return KeyEnding{.text = key.substr(start), .slot = slot, .method = "LoRA", .is_read = false};
    }
    return std::nullopt;
}

std::string_view stem_before(const KeyEnding& ending, std::string_view key) {
    return key.substr(0, key.size() - ending.text.size() + ending.of_stem);
}

/// With a core between them, LyCORIS stores the first factor turned.
bool make_a_pair(const Tensor* rows, const Tensor* columns, bool turned) {
    if (rows == nullptr || columns == nullptr) return rows == columns;
    if (rows->shape.size() < 2 || columns->shape.size() < 2) return false;
    return rows->shape[turned ? 0 : 1] == columns->shape[0];
}

/// They then look like a huge rank for a tiny square layer.
bool are_swapped(const Tensor* up, const Tensor* down) {
    if (up == nullptr || down == nullptr || down->shape.size() != 2) return false;
    return up->shape[0] == down->shape[1] && down->shape[0] > 4 * up->shape[0];
}

}  // namespace

const Tensor* AdapterModule::at(Slot slot) const {
    const auto found = tensors.find(slot);
    return found != tensors.end() ? found->second : nullptr;
}

std::uint64_t AdapterModule::rank() const {
    for (const Slot slot : {Slot::Kron2B, Slot::Kron1B, Slot::Hada1B, Slot::Down}) {
        if (has(slot) && !at(slot)->shape.empty()) return at(slot)->shape[0];
    }
    return 0;
}

std::optional<std::string> AdapterModule::defect() const {
    if (is_spelt_twice) return "it has one tensor under two spellings";

    const bool all_pair_up = make_a_pair(at(Slot::Up), at(Slot::Down), false) &&
                             make_a_pair(at(Slot::Hada1A), at(Slot::Hada1B), has(Slot::Hada1Core)) &&
                             make_a_pair(at(Slot::Hada2A), at(Slot::Hada2B), has(Slot::Hada2Core)) &&
                             make_a_pair(at(Slot::Kron1A), at(Slot::Kron1B), false) &&
                             make_a_pair(at(Slot::Kron2A), at(Slot::Kron2B), has(Slot::Kron2Core));
    if (!all_pair_up) return "its factors do not make a pair of one rank";

    if (are_swapped(at(Slot::Up), at(Slot::Down))) return "its two factors have changed places";

    const bool has_first = has(Slot::Kron1) || has(Slot::Kron1A);
    const bool has_second = has(Slot::Kron2) || has(Slot::Kron2A);
    if (has_first != has_second || has(Slot::Hada1A) != has(Slot::Hada2A) ||
        has(Slot::Hada1Core) != has(Slot::Hada2Core))
        return "it has only one of its two halves";

    const bool has_factors = has(Slot::Up) || has(Slot::Hada1A) || has_first || has(Slot::Rotation) || has(Slot::Glora);
    const bool needs_factors = has(Slot::Mid) || has(Slot::Hada1Core) || has(Slot::Kron2Core) || has(Slot::Magnitude);
    if (needs_factors && !has_factors) return "its factors are missing";
    return std::nullopt;
}

bool is_encoder_stem(std::string_view stem) {
    return stem.starts_with("lora_te") || stem.starts_with("lora_prior_te") || stem.starts_with("text_encoder");
}

AdapterKeys read_adapter_keys(const Checkpoint& checkpoint) {
    AdapterKeys keys;
    keys.is_bfl_control = checkpoint.find_tensor("img_in.lora_A.weight") != nullptr &&
                          checkpoint.find_tensor("single_blocks.0.norm.key_norm.scale") != nullptr;
    std::map<std::string_view, AdapterModule> by_stem;
    for (const Tensor& tensor : checkpoint.tensors()) {
        const std::optional<KeyEnding> ending = ending_of(tensor.name);
        if (!ending) {
            keys.unknown.push_back(tensor.name);
            continue;
        }
        if (!ending->is_read || (ending->slot == Slot::UpBias && !keys.is_bfl_control))
            keys.unread.push_back(tensor.name);

        const std::string_view stem = stem_before(*ending, tensor.name);
        AdapterModule& module = by_stem.try_emplace(stem, AdapterModule{std::string(stem)}).first->second;
        const bool is_new = module.tensors.emplace(ending->slot, &tensor).second;
        if (!is_new && ending->slot != Slot::Rotation && ending->slot != Slot::Glora) module.is_spelt_twice = true;
        if (!ending->method.empty() && std::ranges::count(module.methods, ending->method) == 0)
            module.methods.push_back(ending->method);
    }

    for (auto& [stem, module] : by_stem) {
        if (!module.methods.empty() || module.has(Slot::NormScale)) {
            keys.modules.push_back(std::move(module));
            continue;
        }
        for (const auto& [slot, tensor] : module.tensors) keys.unknown.push_back(tensor->name);
    }
    std::ranges::sort(keys.modules, natural_less, &AdapterModule::stem);
    std::ranges::sort(keys.unknown, natural_less);
    return keys;
}

bool is_adapter(const Checkpoint& checkpoint) {
    std::unordered_set<std::string_view> targets;
    std::size_t own_matrices = 0;
    for (const Tensor& tensor : checkpoint.tensors()) {
        const std::optional<KeyEnding> ending = ending_of(tensor.name);
        if (ending && !ending->method.empty()) targets.insert(stem_before(*ending, tensor.name));
        if (!ending && tensor.name.ends_with(".weight") && tensor.shape.size() >= 2) ++own_matrices;
    }
    return targets.size() > 2 * own_matrices;
}

}  // namespace ql
