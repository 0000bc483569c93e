#include "core/report/documents.h"

#include "core/report/advice_report.h"
#include "core/report/error_columns.h"
#include "core/report/prediction.h"
#include "core/source/gguf_view.h"

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

namespace ql {
namespace {

Document report() { return {{"version", kReportVersion}}; }

template <class T>
Document value_or_null(const std::optional<T>& value) {
    return value ? Document(*value) : Document();
}

Document tensor_document(const Tensor& tensor) {
    return {
        {"name", tensor.name}, {"dtype", info(tensor.dtype).name}, {"shape", tensor.shape}, {"bytes", tensor.bytes()}};
}

/// Appends without looking each key up, which would take quadratic time.
Document metadata_document(const Metadata& metadata) { return Document::object_t(metadata.begin(), metadata.end()); }

Document family_document(const Detection& detected) {
    return detected.family != nullptr ? Document(detected.family->name) : Document();
}

Document adapter_document(const AdapterFacts& adapter) {
    Document fits = Document::array();
    for (const Family* family : adapter.fits) fits.push_back(family->name);
    const auto rank = [](std::uint64_t value) { return value > 0 ? Document(value) : Document(); };
    return {{"methods", adapter.methods},
            {"lowest_rank", rank(adapter.lowest_rank)},
            {"highest_rank", rank(adapter.highest_rank)},
            {"fits", std::move(fits)},
            {"targets", adapter.targets}};
}

void add_identity(Document& document, const Detection& detected, const std::optional<AdapterFacts>& adapter) {
    document["variant"] = text_or_null(detected.variant_title());
    document["kind"] = traits_of(detected.kind).id;
    if (adapter) document["adapter"] = adapter_document(*adapter);
}

void add_standing(Document& document, const Standing& standing) {
    const Assessment& assessment = standing.assessment.value();
    document["rel_l2"] = value_or_null(standing.rel_l2);
    document["grade"] = grade_name(assessment.grade);
    document["cause"] = text_or_null(assessment.cause);
    document["worst_layer"] = text_or_null(standing.worst_layer);
    document["repairable"] = assessment.mending.has_value();
}

Document released_version_document(ComfyVersion version) {
    return version != ComfyVersion() && version != kUnreleased ? Document(version.text()) : Document();
}

Document comfyui_document(const CheckReport& check) {
    const ComfyVersion version = check.compatibility.version;
    const Loader loader = check.detected.loader();
    Document formats = Document::array();
    for (const Format* format : loader.formats()) formats.push_back(format->name);
    return {{"verdict", verdict_name(check.verdict())},
            {"lowest_version", released_version_document(version)},
            {"released", version != kUnreleased},
            {"node", text_or_null(loader.text())},
            {"folder", loader.node.empty() ? Document() : Document(loader.folder)},
            {"node_formats", std::move(formats)}};
}

/// How the checkpoint was made from its files.
void add_lineage(Document& document, const Checkpoint& checkpoint) {
    const Lineage& lineage = checkpoint.lineage();
    const bool is_pickle = !checkpoint.shards().empty() && checkpoint.shards().front().pickle;
    document["state_dict"] = is_pickle ? Document(checkpoint.shards().front().pickle->state_dict) : Document();
    document["part"] = text_or_null(lineage.part);
    document["renamed"] = lineage.renamed;
    Document& adapters = document["adapters"] = Document::array();
    for (const MergedAdapter& adapter : lineage.adapters) {
        adapters.push_back({{"path", adapter.file->name()},
                            {"strength", adapter.strength},
                            {"encoder_strength", adapter.encoder_strength},
                            {"layers", adapter.layers}});
    }
}

void add_pickle_facts(Document& document, const Checkpoint& checkpoint) {
    if (checkpoint.shards().empty() || !checkpoint.shards().front().pickle) return;
    document["other_state_dicts"] = checkpoint.shards().front().pickle->other_state_dicts;
    document["foreign_globals"] = checkpoint.foreign_globals();
}

void add_calibration(Document& document, const CalibrationPtr& calibration) {
    if (!calibration) return;
    document["calibration"] = {{"path", calibration->file().name()},
                               {"layers", calibration->layer_count()},
                               {"has_sensitivities", calibration->has_sensitivities()}};
}

void add_prediction(Document& document, const std::optional<Prediction>& prediction) {
    if (!prediction) return;
    document["predicted_error"] = prediction->error();
    document["prediction"] = prediction_text(*prediction);
}

void add_recipe(Document& document, const Plan& plan) {
    document["recipe"] = plan.recipe.name;
    document["family"] = family_document(plan.detected);
    document["lossy_source"] = plan.lossy_source;
    add_lineage(document, *plan.source);
    add_calibration(document, plan.calibration);
    if (plan.calibration) document["rounding"] = rounding_name(plan.rounding());
    document["warnings"] = plan.warnings;
}

Document remedies_document(const Remedies& remedies) {
    Document list = Document::array();
    for (const Remedy& remedy : remedies) {
        Document entry{{"kind", remedy_name(remedy.kind)}};
        if (!remedy.layers.empty()) entry["layers"] = remedy.layers;
        if (!remedy.format.empty()) entry["format"] = remedy.format;
        if (!remedy.file.empty()) entry["file"] = remedy.file;
        list.push_back(std::move(entry));
    }
    return list;
}

Document findings_document(std::span<const Finding> findings) {
    Document list = Document::array();
    for (const Finding& finding : findings) {
        list.push_back({{"rule", finding.rule},
                        {"severity", severity_name(finding.severity)},
                        {"layers", finding.layers},
                        {"message", finding.message},
                        {"repairable", finding.repairable},
                        {"remedies", remedies_document(finding.remedies)}});
    }
    return list;
}

Document interval_document(const Interval& interval) {
    return interval.empty() ? Document() : Document{{"min", interval.low}, {"max", interval.high}};
}

Document receipt_layers(const ConvertResult& result) {
    const Plan& plan = *result.plan;
    Document layers = Document::array();
    for (std::size_t i = 0; i < plan.layers.size(); ++i) {
        const PlannedLayer& layer = plan.layers[i];
        const LayerOutcome& outcome = result.layers[i];
        if (layer.choice.action != Action::Quantize) continue;
        Document tensors = Document::array();
        for (const auto& [part, index] : layer.computed) tensors.push_back(tensor_document(plan.tensors[index]));
        layers.push_back({{"name", layer.output_name},
                          {"format", layer.format_name()},
                          {"shape", layer.source->layout.shape},
                          {"source_format", layer.source->layout.name},
                          {"group_size", layer.choice.encoding.rotation},
                          {"tensors", std::move(tensors)},
                          {"tensor_scale", value_or_null(outcome.tensor_scale)},
                          {"row_scales", interval_document(outcome.row_scales)},
                          {"block_scales", interval_document(outcome.block_scales)},
                          {"rel_l2", outcome.errors.sums.rel_l2()},
                          {"cosine", outcome.errors.sums.cosine()},
                          {"max_abs", result.statistics ? Document(outcome.errors.sums.max_abs) : Document()}});
        if (outcome.errors.output) layers.back()["output_rel_l2"] = outcome.errors.output->rel_l2();
    }
    return layers;
}

}  // namespace

std::string_view program_version() { return QL_VERSION; }

std::string inspect_json(const Checkpoint& checkpoint, const std::vector<std::string>& parts) {
    Document document = report();
    document["file"] = checkpoint.name();
    document["bytes"] = checkpoint.file_bytes();
    document["missing_bytes"] = checkpoint.missing_bytes();
    const Detection detected = detect_family(*as_gguf_loader_reads(checkpoint));
    document["family"] = family_document(detected);
    add_identity(document, detected, describe_adapter(checkpoint, detected));
    add_lineage(document, checkpoint);
    document["parts"] = parts;
    add_pickle_facts(document, checkpoint);
    document["warnings"] = checkpoint.warnings();
    document["formats"] = to_document(format_summary(checkpoint));
    document["metadata"] = metadata_document(checkpoint.metadata());
    Document layers = to_document(layer_table(checkpoint));
    for (std::size_t i = 0; i < layers.size(); ++i) {
        const Layer& layer = checkpoint.layers()[i];
        layers[i]["marker"] =
            layer.marker && layer.marker->damage().empty() ? Document(layer.marker->json()) : Document();
        Document& tensors = layers[i]["tensors"] = Document::array();
        for (const Tensor* tensor : layer.tensors()) tensors.push_back(tensor_document(*tensor));
    }
    document["layers"] = std::move(layers);
    return dump_document(document);
}

std::pair<Agreement, Agreement> total_agreement(const Comparison& comparison) {
    std::pair<Agreement, Agreement> totals;
    for (const PairResult& result : comparison.results) {
        if (result.scales.total == 0) continue;
        totals.first.merge(result.codes);
        totals.second.merge(result.scales);
    }
    return totals;
}

std::string convert_json(const Plan& plan, const Path& destination, const ConvertResult* result,
                         const Comparison* agreement) {
    Document document = report();
    document["source"] = plan.source->name();
    document["output"] = to_text(destination);
    document["dry_run"] = result == nullptr;
    document["source_bytes"] = plan.source->file_bytes();
    document["output_bytes"] = plan.file.size;
    add_recipe(document, plan);
    if (plan.calibration) document["predicted_error"] = nullptr;
    if (result != nullptr) {
        add_device(document, result->device);
        document["seconds"] = result->seconds;
        add_prediction(document, prediction_of(*result));
        for (const std::string& warning : result->warnings) document["warnings"].push_back(warning);
    }
    if (agreement != nullptr) {
        const auto [codes, scales] = total_agreement(*agreement);
        document["agreement"] = {{"reference", agreement->reference->name()},
                                 {"layers", agreement->results.size()},
                                 {"identical_layers", agreement->count(PairState::Identical)},
                                 {"codes_equal", value_or_null(codes.share())},
                                 {"scales_equal", value_or_null(scales.share())}};
    }
    document["layers"] = to_document(plan_table(plan, result));
    return dump_document(document);
}

std::string measure_json(const Measurement& measurement, std::span<const PlanPtr> plans) {
    const Plan& plan = *plans.front();
    Document document = report();
    document["file"] = measurement.source->name();
    add_recipe(document, plan);
    add_device(document, measurement.device);
    add_prediction(document, prediction_of(plan, measurement.trials));
    for (const PlanPtr& each : plans) {
        if (const auto prediction = prediction_of(*each, measurement.trials))
            document["predicted_errors"][each->recipe.format->name] = prediction->error();
    }
    Document layers = to_document(measurement_table(measurement));
    for (std::size_t i = 0; i < layers.size(); ++i) layers[i]["histogram"] = measurement.trials[i].histogram;
    document["layers"] = std::move(layers);
    return dump_document(document);
}

std::string ranking_json(const Checkpoint& reference, std::span<const Standing> standings,
                         const std::vector<bool>& agreements, const DeviceUse& device,
                         const std::optional<GraphicsCard>& card) {
    Document document = report();
    document["reference"] = reference.name();
    document["agrees"] = std::ranges::count(agreements, false) == 0;
    document["verdict"] = ranking_summary(standings, card);
    Grade worst = Grade::Identical;
    for (const Standing& standing : standings) worst = std::max(worst, standing.assessment.value().grade);
    document["grade"] = grade_name(worst);
    add_device(document, device);

    const std::optional<std::size_t> best = best_of(standings);
    Document& candidates = document["candidates"] = Document::array();
    for (std::size_t i = 0; i < standings.size(); ++i) {
        const Standing& standing = standings[i];
        Document entry{{"path", to_text(standing.path)},
                       {"bytes", value_or_null(standing.bytes)},
                       {"agrees", static_cast<bool>(agreements[i])},
                       {"best", i == best}};
        if (card) entry["best_for_card"] = i == best_of(standings, card) && standing.suits(*card);
        add_standing(entry, standing);
        if (standing.predicted_error) entry["predicted_error"] = *standing.predicted_error;
        if (standing.failure)
            entry["error"] = {{"code", code_name(standing.failure->code())}, {"message", standing.failure->what()}};
        candidates.push_back(std::move(entry));
    }
    return dump_document(document);
}

std::string compare_json(const Comparison& comparison, const Standing& standing, bool agrees) {
    Document document = report();
    document["reference"] = comparison.reference->name();
    document["candidate"] = comparison.candidate->name();
    document["agrees"] = agrees;
    document["verdict"] = comparison.verdict();
    add_standing(document, standing);
    document["notes"] = comparison.alignment->notes;
    add_device(document, comparison.device);
    add_calibration(document, comparison.calibration);
    add_prediction(document, prediction_of(comparison));
    Document metadata = Document::array();
    for (const MetadataDifference& entry : comparison.metadata) {
        metadata.push_back({{"key", entry.key},
                            {"reference", value_or_null(entry.reference)},
                            {"candidate", value_or_null(entry.candidate)}});
    }
    document["metadata"] = std::move(metadata);
    document["layers"] = to_document(comparison_table(comparison));
    return dump_document(document);
}

std::string advice_json(const Survey& surveyed, const Advice& advice, std::span<const std::string> commands) {
    const GraphicsCard& card = advice.machine.card.value();
    Document document = report();
    document["source"] = surveyed.model->name();
    document["source_bytes"] = surveyed.as_it_is.bytes;
    document["family"] = surveyed.detected.title();
    document["gpu"] = card.name;
    document["vram"] = card.memory;
    document["comfyui"] = advice.machine.comfyui ? Document(advice.machine.comfyui->text()) : Document();
    document["notes"] = advice_notes(surveyed, advice);
    Document& options = document["options"] = Document::array();
    for (std::size_t i = 0; i < advice.options.size(); ++i) {
        const AdviceOption& option = advice.options[i];
        options.push_back({{"format", option.name()},
                           {"bytes", option.bytes},
                           {"target_size", option.is_fitted() ? Document(option.bytes) : Document()},
                           {"rel_l2", option.error},
                           {"estimated", !option.is_the_file_itself()},
                           {"native", option.support == Support::Native},
                           {"usable", option.is_usable()},
                           {"fault", text_or_null(option.fault)},
                           {"fit", fit_name(option.fit)},
                           {"comfyui", released_version_document(option.comfyui)},
                           {"node", option.is_gguf ? Document("ComfyUI-GGUF") : Document()},
                           {"recommended", i == advice.recommended},
                           {"reason", option_reasons(advice, i)},
                           {"command", text_or_null(commands[i])}});
    }
    return dump_document(document);
}

std::string check_json(const CheckReport& check) {
    const Compatibility& compatibility = check.compatibility;
    Document document = report();
    document["family"] = check.detected.title();
    document["family_name"] = family_document(check.detected);
    add_identity(document, check.detected, check.adapter);
    document["scanned"] = check.scanned;
    document["findings"] = findings_document(check.findings);
    document["comfyui"] = comfyui_document(check);
    document["native_gpus"] = Document::object();
    for (const Format* format : compatibility.formats) document["native_gpus"][format->name] = format->native_gpus;
    document["loaders"] = Document::array();
    for (const LoaderVerdict& verdict : compatibility.loaders)
        document["loaders"].push_back(
            {{"name", verdict.loader}, {"accepts", verdict.accepts}, {"reason", verdict.reason}});
    return dump_document(document);
}

std::string repair_json(const Repair& repair, const Path& destination) {
    Document document = report();
    document["output"] = to_text(destination);
    document["output_bytes"] = repair.plan->file.size;
    document["changes"] = Document::array();
    for (const Change& change : repair.changes)
        document["changes"].push_back({{"change", change.what}, {"layers", change.layers}});
    document["findings"] = findings_document(repair.remaining);
    return dump_document(document);
}

std::string files_json(std::span<const std::pair<std::string, std::string>> reports) {
    Document document = report();
    Document& files = document["files"] = Document::array();
    for (const auto& [path, text] : reports) {
        files.push_back({{"path", path}});
        files.back().update(Document::parse(text));
    }
    return dump_document(document);
}

std::string table_json(const char* key, const Table& table) {
    Document document = report();
    document[key] = to_document(table);
    return dump_document(document);
}

std::string error_json(const Error& error) {
    Document document = report();
    document["error"] = {{"code", code_name(error.code())},
                         {"message", error.what()},
                         {"remedies", remedies_document(error.remedies())}};
    return dump_document(document);
}

std::string receipt_json(const ConvertResult& result, const Verification& verification) {
    const Plan& plan = *result.plan;
    const auto& shards = plan.source->shards();
    Document files = Document::array();
    for (std::size_t i = 0; i < shards.size(); ++i) {
        files.push_back({{"path", shards[i].file->name()},
                         {"bytes", shards[i].file->size()},
                         {"sha256", verification.source_hashes.at(i)}});
    }
    Document document{{"version", kReceiptVersion},
                      {"program", "quantlens"},
                      {"program_version", program_version()},
                      {"created_utc", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)))},
                      {"seconds", result.seconds}};
    add_device(document, result.device);
    document["source"] = {{"path", plan.source->name()},
                          {"bytes", plan.source->file_bytes()},
                          {"sha256", checkpoint_hash(verification.source_hashes)},
                          {"tensors", as_stored(plan.source)->tensors().size()},
                          {"lossy", plan.lossy_source},
                          {"files", std::move(files)}};
    add_lineage(document["source"], *plan.source);
    for (std::size_t i = 0; i < verification.adapter_hashes.size(); ++i)
        document["source"]["adapters"][i]["sha256"] = checkpoint_hash(verification.adapter_hashes[i]);
    add_calibration(document, plan.calibration);
    if (plan.calibration) {
        document["calibration"]["sha256"] = verification.calibration_hash;
        document["rounding"] = rounding_name(plan.rounding());
    }
    add_prediction(document, prediction_of(result));
    document["output"] = {{"path", to_text(result.destination)},
                          {"bytes", plan.file.size},
                          {"sha256", verification.output_hash},
                          {"tensors", plan.tensors.size()}};
    document["untouched_tensors_identical"] = verification.identical_tensors;
    document["warnings"] = plan.warnings;
    for (const std::string& warning : result.warnings) document["warnings"].push_back(warning);
    document["recipe"] = recipe_document(plan.recipe);
    document["metadata_edits"] = {{"set", metadata_document(plan.metadata_edits.set)},
                                  {"drop", plan.metadata_edits.drop},
                                  {"strip_private", plan.metadata_edits.strip_private}};
    document["layers"] = receipt_layers(result);
    return dump_document(document);
}

}  // namespace ql
