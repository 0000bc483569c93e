#include "core/checkpoint/folding.h"

#include "core/base/regex.h"
#include "core/base/text.h"
#include "core/checkpoint/names.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

namespace ql {
namespace {

/// What the words of a name say about the part of a block that it belongs to.
constexpr auto kMeanings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"query", "q"},
    {"key", "k"},
    {"qkv", "q"},
    {"qkv", "k"},
    {"attention", "attn"},
    {"input", "attn"},
    {"norm1", "attn"},
    {"ln1", "attn"},
    {"ffn", "mlp"},
    {"ff", "mlp"},
    {"feed", "mlp"},
    {"post", "mlp"},
    {"norm2", "mlp"},
    {"ln2", "mlp"},
    {"added", "add"},
    {"feedforward", "mlp"},
});

std::set<std::string> words_of(std::string_view name) {
    std::string text = replace_all(lower_case(name), "post_attention", "post");
    text = replace_all(replace_all(text, "ln_", "ln"), "_", ".");
    std::set<std::string> words;
    for (const std::string_view word : split(text, '.')) {
        words.emplace(word);
        for (const auto& [spelling, meaning] : kMeanings) {
            if (word == spelling) words.emplace(meaning);
        }
    }
    return words;
}

bool is_norm(const Layer& layer) {
    static const Regex pattern(R"(norm|(^|[._])ln([._\d]|$))", Regex::Case::Ignored);
    return layer.layout.shape.size() == 1 && pattern.found_in(layer.name);
}

/// "a.b." for "a.b.c" and for "a.b.c.".
std::string_view enclosing(std::string_view name) { return prefix_of(name.substr(0, name.size() - 1)); }

class NormFolder {
public:
    explicit NormFolder(const Checkpoint& checkpoint) {
        for (const Layer& layer : checkpoint.layers()) {
            if (!layer.is_weight() || layer.layout.shape.size() < 2) continue;
            for (auto module = enclosing(layer.name); !module.empty(); module = enclosing(module))
                matrices_under_[module].push_back(&layer);
        }
    }

    /// The nearest matrix within its block: by name first, and then the widest of those that it may feed.
    const Layer* host_of(const Layer& norm) const {
        const auto block = block_name(norm.name);
        if (!block) return nullptr;
        const std::size_t block_length = norm.name.size() - block->role.size();
        for (auto module = enclosing(norm.name); module.size() >= block_length; module = enclosing(module)) {
            const auto found = matrices_under_.find(module);
            if (found == matrices_under_.end()) continue;
            if (found->second.size() > kMostNeighbours) return nullptr;

            const std::set<std::string> own = words_of(std::string_view(norm.name).substr(module.size()));
            return *std::ranges::max_element(found->second, {}, [&](const Layer* matrix) {
                const auto shared =
                    std::ranges::count_if(words_of(std::string_view(matrix->name).substr(module.size())),
                                          [&](const std::string& word) { return own.contains(word); });
                return std::tuple(shared, matrix->layout.columns == norm.layout.shape[0], matrix->layout.rows);
            });
        }
        return nullptr;
    }

private:
    /// Among more, names tell too little.
    static constexpr std::size_t kMostNeighbours = 64;

    std::map<std::string_view, std::vector<const Layer*>> matrices_under_;
};

}  // namespace

std::vector<std::optional<std::size_t>> hosts_of(const Checkpoint& checkpoint) {
    const NormFolder norms(checkpoint);
    std::vector<std::optional<std::size_t>> hosts;
    for (const Layer& layer : checkpoint.layers()) {
        const Layer* owner = nullptr;
        if (layer.name.ends_with(".bias")) owner = checkpoint.find_layer(std::string(prefix_of(layer.name)) + "weight");

        // A norm's bias goes wherever its norm does.
        const Layer& first = owner != nullptr ? *owner : layer;
        const Layer* host = is_norm(first) ? norms.host_of(first) : nullptr;
        if (host == nullptr) host = owner;
        const bool is_folded = host != nullptr && layer.layout.problem.empty();
        hosts.push_back(is_folded ? std::optional(checkpoint.index_of(*host)) : std::nullopt);
    }
    return hosts;
}

std::map<std::size_t, std::string> folded_words(const Checkpoint& checkpoint,
                                                std::span<const std::optional<std::size_t>> hosts) {
    std::map<std::size_t, std::pair<bool, std::size_t>> bias_and_norms;
    for (const Layer& layer : checkpoint.layers()) {
        const std::optional<std::size_t> host = hosts[checkpoint.index_of(layer)];
        if (!host) continue;
        auto& [has_bias, norms] = bias_and_norms[*host];
        if (layer.name == checkpoint.layers()[*host].name + ".bias") has_bias = true;
        else if (!layer.name.ends_with(".bias")) ++norms;
    }

    std::map<std::size_t, std::string> texts;
    for (const auto& [host, parts] : bias_and_norms) {
        const auto [has_bias, norms] = parts;
        std::vector<std::string> words;
        if (has_bias) words.emplace_back("bias");
        if (norms > 0) words.push_back(norms == 1 ? "norm" : counted(norms, "norm"));
        texts[host] = join(words, ", ");
    }
    return texts;
}

}  // namespace ql
