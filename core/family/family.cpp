#include "core/family/family.h"

#include "core/base/error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>

namespace ql {
namespace {

ModelKind kind_named(const std::string& name) {
    for (const ModelKind kind : {ModelKind::DiffusionModel, ModelKind::TextEncoder, ModelKind::Vae, ModelKind::Any}) {
        if (kind_name(kind) == name) return kind;
    }
    fail(ErrorCode::InvalidFile, "'{}' is not a kind of model; use diffusion model, text encoder or vae", name);
}

Signature read_signature(const Json& json, const char* list_name) {
    JsonFields fields(json, fmt::format("an entry of '{}'", list_name));
    Signature signature{.keys = fields.texts("keys"), .without = fields.texts("without"), .rows = {}};
    if (signature.keys.empty()) fail(ErrorCode::InvalidFile, "an entry of '{}' has no 'keys'", list_name);

    JsonFields rows(fields.object("rows"), "'rows'");
    for (const std::string& key : signature.keys) {
        if (const std::uint64_t count = rows.number(key.c_str())) signature.rows[key] = count;
    }
    rows.finish();
    fields.finish();
    return signature;
}

Fusion read_fusion(const Json& json) {
    JsonFields fields(json, "an entry of 'fusions'");
    Fusion fusion{.fused = fields.required_text("fused"), .parts = fields.texts("parts")};
    if (fusion.parts.size() < 2) fail(ErrorCode::InvalidFile, "the fusion {} needs two 'parts' or more", fusion.fused);
    fields.finish();
    return fusion;
}

void read_other_facts(JsonFields& fields, Family& family) {
    for (const Json& entry : fields.list("detect_diffusers")) {
        family.detect_diffusers.push_back(read_signature(entry, "detect_diffusers"));
    }
    family.hints = fields.texts("hints");
    family.bundled_under = fields.texts("bundled_under");
    family.component = fields.text("component");
    family.component_folder = fields.text("component_folder");

    family.size_metadata = fields.text("size_metadata");
    family.required_metadata = fields.text("required_metadata");
    family.reads_markers = fields.flag("reads_markers", true);
    family.reads_lm_head_marker = fields.flag("reads_lm_head_marker");

    family.embeddings = fields.texts("embeddings");
    for (const Json& entry : fields.list("fusions")) family.fusions.push_back(read_fusion(entry));
}

}  // namespace

std::string_view kind_name(ModelKind kind) {
    switch (kind) {
        case ModelKind::DiffusionModel: return "diffusion model";
        case ModelKind::TextEncoder: return "text encoder";
        case ModelKind::Vae: return "vae";
        case ModelKind::Any: break;
    }
    return "any";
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
        read_other_facts(fields, family);
        fields.finish();
    } catch (const Error& error) {
        fail(ErrorCode::InvalidFile, "family {}: {}", family.name, error.what());
    }
    return family;
}

}  // namespace ql
