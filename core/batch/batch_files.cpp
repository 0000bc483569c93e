#include "core/batch/batch_files.h"

#include "core/base/json_dialects.h"
#include "core/base/units.h"

#include <nlohmann/json.hpp>

namespace ql {
namespace {

/// Leaves out what is as usual, so that the file stays short.
template <class Value>
void put(Document& object, const char* key, const Value& value, const Value& usual = {}) {
    if (value != usual) object[key] = value;
}

std::vector<std::string> adapter_texts(const Source& source) {
    std::vector<std::string> texts;
    for (const AdapterChoice& adapter : source.adapters) texts.push_back(adapter.text());
    return texts;
}

std::vector<AdapterChoice> adapters_in(JsonFields& fields) {
    std::vector<AdapterChoice> adapters;
    for (const std::string& text : fields.texts("loras")) adapters.push_back(AdapterChoice::parse(text));
    return adapters;
}

Document source_document(const Source& source) {
    Document object{{"path", to_text(source.path)}};
    put(object, "component", source.component);
    put(object, "state_dict", source.state_dict);
    put(object, "part", source.part);
    if (source.names) object["names"] = naming_name(*source.names);
    put(object, "loras", adapter_texts(source));
    return object.size() == 1 ? object["path"] : object;
}

Source read_source(const Json& json) {
    if (json.is_string()) return {to_path(json.get<std::string>())};
    JsonFields fields(json, "a model");
    Source source{.path = to_path(fields.required_text("path")),
                  .component = fields.text("component"),
                  .state_dict = fields.text("state_dict"),
                  .part = fields.text("part"),
                  .adapters = adapters_in(fields)};
    if (const std::string names = fields.text("names"); !names.empty()) source.names = naming_named(names);
    fields.finish();
    return source;
}

void write_selection(const Selection& selection, Document& object) {
    if (selection.format != nullptr) object["format"] = selection.format->name;
    put(object, "recipe", selection.recipe, std::string(kAutomaticRecipe));
    if (selection.cast_kept != nullptr) object["cast_kept"] = selection.cast_kept->name;
    if (selection.scales) object["scales"] = scale_mode_name(*selection.scales);
    if (selection.rounding) object["rounding"] = rounding_name(*selection.rounding);
    if (selection.markers) object["markers"] = marker_place_name(*selection.markers);
    put(object, "group_size", selection.group_size);
    put(object, "include", selection.include);
    put(object, "exclude", selection.exclude);
    for (const auto& [layer, pin] : selection.pins) object["pins"][layer] = pin.text();
    put(object, "int8_attention", selection.int8_attention, true);
    put(object, "requantize", selection.requantize);
    put(object, "comfyui_commit", selection.comfyui_commit);
    put(object, "set_metadata", selection.metadata.set);
    put(object, "drop_metadata", selection.metadata.drop);
    put(object, "strip_private", selection.metadata.strip_private);
    put(object, "expect_tensors", selection.expect_tensors.value_or(0));
    put(object, "expect_layers", selection.expect_layers.value_or(0));
}

Selection read_selection(JsonFields& fields) {
    Selection selection{
        .recipe = fields.text("recipe", kAutomaticRecipe),
        .group_size = static_cast<std::uint32_t>(std::min<std::uint64_t>(fields.number("group_size"), UINT32_MAX)),
        .include = fields.texts("include"),
        .exclude = fields.texts("exclude"),
        .int8_attention = fields.flag("int8_attention", true),
        .comfyui_commit = fields.text("comfyui_commit"),
        .metadata = {.drop = fields.texts("drop_metadata"), .strip_private = fields.flag("strip_private")},
        .requantize = fields.flag("requantize")};
    if (const std::string name = fields.text("format"); !name.empty()) selection.format = &format_named(name);
    if (const std::string name = fields.text("cast_kept"); !name.empty())
        selection.cast_kept = &dense_format_named(name);
    if (const std::string name = fields.text("scales"); !name.empty()) selection.scales = scale_mode_named(name);
    if (const std::string name = fields.text("rounding"); !name.empty()) selection.rounding = rounding_named(name);
    if (const std::string name = fields.text("markers"); !name.empty()) selection.markers = marker_place_named(name);
    if (const std::uint64_t count = fields.number("expect_tensors"); count > 0) selection.expect_tensors = count;
    if (const std::uint64_t count = fields.number("expect_layers"); count > 0) selection.expect_layers = count;
    for (const auto& pin : fields.object("pins").items())
        selection.pins[pin.key()] = Pin::parse(fields.text_in(pin.value(), "pins"));
    for (const auto& entry : fields.object("set_metadata").items())
        selection.metadata.set[entry.key()] = fields.text_in(entry.value(), "set_metadata");
    return selection;
}

void write_choices(const ConvertRequest& choices, Document& object) {
    const PlanRequest& input = choices.input;
    write_selection(input.selection, object);
    for (const Format* format : input.formats) object["fit_formats"].push_back(format->name);
    if (choices.goal.size) object["target_size"] = *choices.goal.size;
    if (choices.goal.max_error) object["max_error"] = *choices.goal.max_error;
    put(object, "loras", adapter_texts(input.source));
    put(object, "calibration", to_text(input.calibration));
    if (!input.like.empty()) object["like"] = source_document(input.like);
    put(object, "scan", choices.scan, true);
}

/// Takes a field out of the object. It is null if there was none.
Json take(Json& object, const char* key) {
    if (!object.is_object() || !object.contains(key)) return nullptr;
    Json value = std::move(object[key]);
    object.erase(key);
    return value;
}

/// People write a size or a share as a number, or as text with its unit.
std::string typed_text(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

BatchVariant read_variant(Json json) {
    if (json.is_string()) return variant_of(with_format({}, format_named(json.get<std::string>())));

    ConvertRequest choices;
    PlanRequest& input = choices.input;
    if (const Json size = take(json, "target_size"); !size.is_null()) choices.goal.size = parse_size(typed_text(size));
    if (const Json error = take(json, "max_error"); !error.is_null())
        choices.goal.max_error = parse_share(typed_text(error));
    if (const Json like = take(json, "like"); !like.is_null()) input.like = read_source(like);

    JsonFields fields(json, "a variant");
    input.selection = read_selection(fields);
    for (const std::string& name : fields.texts("fit_formats")) input.formats.push_back(&format_named(name));
    input.source.adapters = adapters_in(fields);
    input.calibration = to_path(fields.text("calibration"));
    choices.scan = fields.flag("scan", true);
    const std::string name = fields.text("name");
    fields.finish();

    if (choices.goal.size && choices.goal.max_error)
        fail(ErrorCode::InvalidFile, "a variant has both 'target_size' and 'max_error'; keep one");
    if (!input.formats.empty() && choices.goal.empty())
        fail(ErrorCode::InvalidFile, "'fit_formats' needs a 'target_size' or a 'max_error' to choose among them");
    if (input.selection.format == nullptr) input.selection.format = leading_format(input.formats);
    return {name.empty() ? variant_of(choices).name : name, choices};
}

Batch read_batch(const Json& json, const Path& base) {
    JsonFields fields(json, "the batch");
    fields.require_version(kBatchVersion, "batch");
    Batch batch{.folder = to_path(fields.text("folder")),
                .name_pattern = fields.text("names", kUsualNamePattern),
                .base_models = fields.texts("base_models"),
                .strip_private = fields.flag("strip_private")};
    for (const Json& source : fields.list("models")) batch.sources.push_back(read_source(source));
    for (const Json& variant : fields.list("variants")) batch.variants.push_back(read_variant(variant));
    fields.finish();
    return with_settled_paths(batch, base);
}

/// Puts the file's name before whatever `read` has against it.
template <class Read>
auto read_json(std::string_view text, const Path& file, const Read& read) {
    Json json = parse_edited_json(text, to_text(file));
    try {
        return read(std::move(json), file.parent_path());
    } catch (const Error& error) {
        fail(ErrorCode::InvalidFile, "{}: {}", to_text(file), error.what());
    }
}

}  // namespace

std::string batch_text(const Batch& batch) {
    Document document{{"version", kBatchVersion}, {"models", Document::array()}, {"variants", Document::array()}};
    for (const Source& source : batch.sources) document["models"].push_back(source_document(source));
    for (const BatchVariant& variant : batch.variants) {
        Document object{{"name", variant.name}};
        write_choices(variant.choices, object);
        document["variants"].push_back(std::move(object));
    }
    document["folder"] = to_text(batch.folder);
    document["names"] = batch.name_pattern;
    put(document, "base_models", batch.base_models);
    put(document, "strip_private", batch.strip_private);
    return dump_document(document);
}

Batch parse_batch(std::string_view text, const Path& file) { return read_json(text, file, read_batch); }

Batch load_batch(const Path& file) { return parse_batch(read_text_file(InputFile(file)), file); }

std::string preset_text(const BatchVariant& variant) {
    Document document{{"version", kPresetVersion}};
    write_choices(variant.choices, document);
    return dump_document(document);
}

BatchVariant load_preset_file(const Path& file) {
    return read_json(read_text_file(InputFile(file)), file, [&](Json json, const Path& base) {
        JsonFields fields(json, "the preset");
        fields.require_version(kPresetVersion, "preset");
        json.erase("version");
        return with_settled_paths(BatchVariant{to_text(file.stem()), read_variant(std::move(json)).choices}, base);
    });
}

}  // namespace ql
