#include "core/source/pipeline.h"

#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/base/spelling.h"
#include "core/family/parts.h"
#include "core/os/paths.h"
#include "core/source/derivation.h"

#include <algorithm>
#include <array>

namespace ql {
namespace {

constexpr auto kFolderKinds = std::to_array<std::pair<std::string_view, ModelKind>>({
    {"transformer", ModelKind::DiffusionModel},
    {"unet", ModelKind::DiffusionModel},
    {"prior", ModelKind::DiffusionModel},
    {"decoder", ModelKind::DiffusionModel},
    {"vae", ModelKind::Vae},
    {"audio_vae", ModelKind::Vae},
    {"text_encoder", ModelKind::TextEncoder},
});

/// The tensors in which ComfyUI looks for a tokenizer, and the files whose bytes they hold.
constexpr auto kTokenizerFiles = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"spiece_model", "spiece.model"},
    {"spiece_model", "tokenizer.model"},
    {"tekken_model", "tekken.json"},
    {"tokenizer_json", "tokenizer.json"},
});

/// Each is named after its folder. Diffusers numbers all but the first of a kind.
std::vector<PartName> model_folders(const Path& pipeline) {
    std::vector<PartName> folders;
    for (const auto& [start, kind] : kFolderKinds) {
        for (const std::string_view number : {"", "_2", "_3", "_4"}) {
            const std::string name = std::string(start).append(number);
            if (os::is_folder(pipeline / to_path(name))) folders.push_back({kind, name});
        }
    }
    return folders;
}

/// Beside the usual weights there may be variants, such as "model.fp16.safetensors".
CheckpointPtr open_model_in(const Path& folder, const ReadOptions& options) {
    for (const char* name : {"diffusion_pytorch_model.safetensors", "model.safetensors"}) {
        for (const Path& file : {folder / (std::string(name) + ".index.json"), folder / name}) {
            if (os::state_of(file)) return Checkpoint::open(file, options);
        }
    }
    return Checkpoint::open(folder, options);
}

/// The folder's name, if the wanted one is ComfyUI's for the encoder in it or that of any model's folder.
std::string name_among_parts(const Path& pipeline, const PartName& wanted, const ReadOptions& options) {
    const std::vector<PartName> folders = model_folders(pipeline);
    const std::vector<PartName> parts = pipeline_parts(pipeline);
    for (std::size_t i = 0; i < folders.size(); ++i) {
        if (folded(folders[i].name) == folded(wanted.name)) return parts[i].name;
    }
    if (wanted.name.empty() || is_number(wanted.name)) return wanted.name;

    for (const PartName& folder : folders) {
        if (folder.kind != ModelKind::TextEncoder) continue;
        const CheckpointPtr encoder = open_model_in(pipeline / to_path(folder.name), options);
        if (folded(encoder_name(*encoder, detect_family(*encoder))) == folded(wanted.name)) return folder.name;
    }
    return wanted.name;
}

/// Those under the names that diffusers and transformers save.
std::vector<Path> model_files(const Path& pipeline) {
    static const Regex saved(R"(^(diffusion_pytorch_|pytorch_)?model[.-])");
    std::vector<Path> files;
    for (const PartName& folder : model_folders(pipeline)) {
        for (const os::Entry& entry : os::entries_in(pipeline / to_path(folder.name)).found) {
            if (saved.found_in(to_text(entry.path.filename()))) files.push_back(os::absolute(entry.path));
        }
    }
    return files;
}

void add_tokenizer(Derivation& derivation, const Checkpoint& encoder, const Path& folder) {
    const std::string wanted = detect_family(encoder).tokenizer();
    if (encoder.find_tensor(wanted) != nullptr) return;
    for (const auto& [tensor, name] : kTokenizerFiles) {
        if (tensor != wanted || !os::state_of(folder / to_path(name))) continue;
        auto file = std::make_shared<const InputFile>(folder / to_path(name));
        derivation.add({.name = wanted, .dtype = DType::U8, .shape = {file->size()}, .source = file});
        derivation.lineage().other_files.push_back(std::move(file));
        return;
    }
}

}  // namespace

bool is_pipeline(const Path& folder) {
    return os::state_of(folder / "model_index.json") || os::state_of(folder / "modular_model_index.json");
}

std::vector<PartName> pipeline_parts(const Path& folder) {
    std::vector<PartName> parts = model_folders(folder);
    for (const ModelKind kind : {ModelKind::DiffusionModel, ModelKind::Vae}) {
        const auto first = std::ranges::find(parts, kind, &PartName::kind);
        if (first != parts.end()) first->name.clear();
    }
    return parts;
}

CheckpointPtr open_pipeline_part(const Path& folder, PartName wanted, const ReadOptions& options) {
    wanted.name = name_among_parts(folder, wanted, options);
    const std::vector<PartName> parts = pipeline_parts(folder);
    const std::size_t chosen = choose_part(wanted, parts, folder);
    const std::string own_folder = model_folders(folder).at(chosen).name;
    CheckpointPtr model = open_model_in(folder / to_path(own_folder), options);
    // A damaged file can still be listed, checked and repaired.
    if (model->missing_bytes() > 0 || !model->marker_header_problem().empty()) return model;

    Derivation derivation(model);
    for (const Layer& layer : model->layers()) derivation.carry(layer);
    if (wanted.kind == ModelKind::TextEncoder)
        add_tokenizer(derivation, *model, folder / to_path(replace_all(own_folder, "text_encoder", "tokenizer")));
    derivation.lineage().pipeline = folder;
    derivation.lineage().other_parts = model_files(folder);
    derivation.lineage().part = parts[chosen].text();

    const auto is_other_model = [&](const PartName& part) { return part.kind == wanted.kind && !part.name.empty(); };
    const auto other = std::ranges::find_if(parts, is_other_model);
    if (wanted.kind == ModelKind::DiffusionModel && parts[chosen].name.empty() && other != parts.end())
        derivation.warn(fmt::format("{} also has the part {}; convert that too", to_text(folder), other->text()));
    return derivation.finish();
}

}  // namespace ql
