#include "core/family/family.h"

#include "core/base/error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>

namespace ql {
namespace {

ModelKind kind_named(const std::string& name) {
    for (const ModelKind kind : {ModelKind::DiffusionModel, ModelKind::TextEncoder, ModelKind::Vae, ModelKind::Adapter,
                                 ModelKind::ControlNet, ModelKind::Other, ModelKind::Any}) {
        if (kind_name(kind) == name) return kind;
    }
    fail(ErrorCode::InvalidFile,
         "'{}' is not a kind of model; use diffusion model, text encoder, vae, adapter, controlnet or other", name);
}

Need need_named(const std::string& name) {
    if (name == "always") return Need::Always;
    if (name == "alike") return Need::Alike;
    if (name == "optional") return Need::Optional;
    if (name == "any") return Need::Any;
    fail(ErrorCode::InvalidFile, "'{}' is not a need; use always, alike, optional or any", name);
}

ComfyVersion read_version(JsonFields& fields, const char* key) {
    const std::string text = fields.text(key, "0.0.0");
    return text == "unreleased" ? kUnreleased : ComfyVersion::parse(text);
}

Signature signature_in(JsonFields& fields, const char* list_name) {
    Signature signature{.keys = fields.texts("keys"), .without = fields.texts("without"), .rows = {}};
    if (signature.keys.empty()) fail(ErrorCode::InvalidFile, "an entry of '{}' has no 'keys'", list_name);

    JsonFields rows(fields.object("rows"), "'rows'");
    for (const std::string& key : signature.keys) {
        if (const std::uint64_t count = rows.number(key.c_str())) signature.rows[key] = count;
    }
    rows.finish();
    return signature;
}

Signature read_signature(const Json& json, const char* list_name) {
    JsonFields fields(json, fmt::format("an entry of '{}'", list_name));
    Signature signature = signature_in(fields, list_name);
    fields.finish();
    return signature;
}

Variant read_variant(const Json& json) {
    JsonFields fields(json, "an entry of 'variants'");
    Variant variant{.title = fields.text("title"),
                    .signature = signature_in(fields, "variants"),
                    .since = read_version(fields, "since"),
                    .tokenizer = fields.text("tokenizer"),
                    .needs = fields.texts("needs")};
    fields.finish();
    return variant;
}

TensorGroup read_group(const Json& json) {
    JsonFields fields(json, "an entry of 'tensors'");
    TensorGroup group{.scope = fields.text("in"),
                      .need = need_named(fields.text("need", "always")),
                      .names = fields.texts("names"),
                      .gaps = fields.flag("gaps")};
    if (!group.scope.empty() && !group.scope.ends_with('#'))
        fail(ErrorCode::InvalidFile, "the scope {} does not end in #", group.scope);
    fields.finish();
    return group;
}

std::vector<Respelling> read_respellings(JsonFields& parent, const char* list_name) {
    std::vector<Respelling> list;
    for (const Json& json : parent.list(list_name)) {
        JsonFields fields(json, fmt::format("an entry of '{}'", list_name));
        list.push_back({.from = fields.required_text("from"), .to = fields.required_text("to")});
        if (list.back().from.empty()) fail(ErrorCode::InvalidFile, "an entry of '{}' has an empty 'from'", list_name);
        fields.finish();
    }
    return list;
}

Fusion read_fusion(const Json& json) {
    JsonFields fields(json, "an entry of 'fusions'");
    Fusion fusion{.fused = fields.required_text("fused"), .parts = fields.texts("parts")};
    if (fusion.parts.size() < 2) fail(ErrorCode::InvalidFile, "the fusion {} needs two 'parts' or more", fusion.fused);
    fields.finish();
    return fusion;
}

void read_identity(JsonFields& fields, Family& family) {
    for (const Json& entry : fields.list("detect_diffusers")) {
        family.detect_diffusers.push_back(read_signature(entry, "detect_diffusers"));
    }
    family.converts_diffusers = fields.flag("converts_diffusers");
    if (!fields.list("prefixes").empty()) family.prefixes = fields.texts("prefixes");
    family.misplaced = read_respellings(fields, "misplaced");
    family.bundled_under = fields.texts("bundled_under");
    family.component = fields.text("component");
    family.component_folder = fields.text("component_folder");
}

void read_loader(JsonFields& fields, Family& family) {
    const KindTraits usual = traits_of(family.kind);
    family.since = read_version(fields, "since");
    family.node = fields.text("node", std::string(usual.node));
    family.folder = fields.text("folder", std::string(usual.folder));
    if (family.node == "none") family.node.clear();
    family.other_loaders = fields.texts("other_loaders");

    family.size_metadata = fields.text("size_metadata");
    family.required_metadata = fields.text("required_metadata");
    family.reads_markers = fields.flag("reads_markers", usual.reads_markers);
    family.reads_header_markers = fields.flag("reads_header_markers", true);
    family.markers_since = read_version(fields, "markers_since");
    family.reads_lm_head_marker = fields.flag("reads_lm_head_marker");

    JsonFields gguf(fields.object("gguf"), "'gguf'");
    family.gguf = {.label = gguf.text("label"),
                   .undecoded = gguf.patterns("undecoded"),
                   .five_axes = gguf.patterns("five_axes"),
                   .three_axes = gguf.patterns("three_axes"),
                   .two_axes = gguf.patterns("two_axes")};
    gguf.finish();
}

void read_contents(JsonFields& fields, Family& family) {
    for (const Json& entry : fields.list("variants")) family.variants.push_back(read_variant(entry));
    family.fixed_sizes = fields.flag("fixed_sizes");
    for (const Json& entry : fields.list("tensors")) family.tensors.push_back(read_group(entry));
    family.spellings = read_respellings(fields, "spellings");
    family.tokenizer = fields.text("tokenizer");
    family.embeddings = fields.texts("embeddings");
    for (const Json& entry : fields.list("fusions")) family.fusions.push_back(read_fusion(entry));
}

void read_other_names(JsonFields& fields, Family& family) {
    family.diffusers_names = read_name_groups(fields, "diffusers_names");
    family.diffusers_key = fields.text("diffusers_key");
    family.adapter_names = read_name_groups(fields, "adapter_names");
    family.adapter_roots = fields.texts("adapter_roots");

    JsonFields buffer(fields.object("frequencies"), "'frequencies'");
    family.frequencies = {.name = buffer.text("name"),
                          .count = buffer.number("count"),
                          .base = buffer.number("base"),
                          .count_setting = buffer.text("count_setting"),
                          .base_setting = buffer.text("base_setting")};
    buffer.finish();
}

}  // namespace

std::string Family::respelt(std::string key) const {
    for (const Respelling& spelling : spellings) key = replace_all(key, spelling.from, spelling.to);
    return key;
}

bool Family::is_listed() const {
    return std::ranges::any_of(tensors, [](const TensorGroup& group) {
        return group.scope.empty() && group.need == Need::Always && !group.names.empty();
    });
}

void read_basic_facts(JsonFields& fields, Family& family) {
    constexpr std::uint64_t kLastOrder = 1'000'000;
    family.order = static_cast<int>(std::min(fields.number("order", family.order), kLastOrder));

    for (const Json& entry : fields.list("detect")) family.detect.push_back(read_signature(entry, "detect"));
    std::ranges::move(fields.patterns("never_pack"), std::back_inserter(family.never_pack));
    std::ranges::move(fields.patterns("never_quantize"), std::back_inserter(family.never_quantize));
}

Family parse_family(std::string_view text) {
    const Json json = parse_json(text, "a family");
    JsonFields fields(json, "a family");
    Family family;
    family.name = fields.required_text("name");
    try {
        if (fields.number("version") != kFamilyVersion)
            fail(ErrorCode::InvalidFile, "its version must be {}", kFamilyVersion);
        family.title = fields.required_text("title");
        family.kind = kind_named(fields.required_text("kind"));
        read_basic_facts(fields, family);
        read_identity(fields, family);
        read_loader(fields, family);
        read_contents(fields, family);
        read_other_names(fields, family);
        fields.finish();
    } catch (const Error& error) {
        fail(ErrorCode::InvalidFile, "family {}: {}", family.name, error.what());
    }
    return family;
}

}  // namespace ql
