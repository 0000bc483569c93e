#include "core/calibration/calibration.h"

#include "core/base/error.h"
#include "core/checkpoint/names.h"
#include "core/family/alignment.h"
#include "core/family/gguf_loader.h"
#include "core/family/known_families.h"
#include "core/stats/median.h"

#include <algorithm>
#include <set>

namespace ql {
namespace {

bool is_matrix(const Layer& layer) { return layer.is_weight() && layer.layout.shape.size() == 2; }

}  // namespace

/// Finds a layer's entry as a comparison finds its partner, and also under the names that ComfyUI's modules and
/// llama.cpp have for it.
class Calibration::Matcher {
public:
    Matcher(const CalibrationFile& file, const Checkpoint& model) : detected_(detect_family(model)) {
        std::vector<Tensor> stand_ins;
        for (const CalibrationEntry& entry : file.entries) {
            if (unused_.insert(entry.name).second) stand_ins.push_back({entry.name + ".weight", DType::F32, {1, 1}});
            entries_[entry.name] = &entry;
        }
        prefixes_ = align(model, Checkpoint({}, std::move(stand_ins), {})).prefixes;
    }

    Match match(const Layer& layer) {
        for (const Prefixes& prefixes : prefixes_) {
            if (!layer.name.starts_with(prefixes.reference)) continue;
            const std::string name = prefixes.candidate + layer.name.substr(prefixes.reference.size());
            for (const std::string& spelling : {name, as_module(name), as_in_llama_cpp(name)}) {
                if (const Match found = take(spelling); found.entry != nullptr) return found;
                if (const Match found = take_fused(spelling); found.entry != nullptr) return found;
            }
        }
        return {};
    }

    std::vector<std::string> unused() const { return {unused_.begin(), unused_.end()}; }

private:
    std::string as_module(const std::string& name) const {
        std::string key = without_wrappers(name + ".");
        if (detected_.family != nullptr) {
            for (const Respelling& spelling : detected_.family->spellings)
                key = replace_all(key, spelling.from, spelling.to);
        }
        return key.substr(0, key.size() - 1);
    }

    std::string as_in_llama_cpp(const std::string& name) const {
        const bool has_label = detected_.family != nullptr && is_encoder_label(detected_.family->gguf.label);
        return to_llama_cpp_name(has_label ? detected_.family->gguf.label : kLlamaLabel, name);
    }

    Match take(const std::string& name) {
        const auto found = entries_.find(name);
        if (found == entries_.end()) return {};
        unused_.erase(name);
        return {found->second, found->second->sensitivity};
    }

    /// The parts of a fused layer all have its input, and share its sensitivity.
    Match take_fused(const std::string& name) {
        const std::string parent(prefix_of(name));
        const std::string last = name.substr(parent.size());
        for (const Fusion& fusion : known_fusions()) {
            Match result;
            if (last == fusion.fused) {
                for (const std::string& part : fusion.parts) {
                    const Match found = take(parent + part);
                    if (result.entry == nullptr) result.entry = found.entry;
                    if (found.sensitivity) result.sensitivity = result.sensitivity.value_or(0) + *found.sensitivity;
                }
            } else if (std::ranges::count(fusion.parts, last) > 0) {
                result = take(parent + fusion.fused);
                if (result.sensitivity) *result.sensitivity /= static_cast<double>(fusion.parts.size());
            }
            if (result.entry != nullptr) return result;
        }
        return {};
    }

    Detection detected_;
    std::map<std::string, const CalibrationEntry*> entries_;
    std::set<std::string> unused_;
    std::vector<Prefixes> prefixes_;
};

Calibration::Calibration(CalibrationFile file, const Checkpoint& model)
    : file_(std::move(file)), fingerprint_(file_.fingerprint()) {
    Matcher matcher(file_, model);
    std::vector<double> sensitivities;
    for (const Layer& layer : model.layers()) {
        if (is_matrix(layer)) model_weights_ += static_cast<double>(layer.weights());
        const Match match = layer.is_weight() ? matcher.match(layer) : Match();
        if (match.entry == nullptr || !is_matrix(layer) || !layer.layout.readable()) continue;
        if (match.entry->width() != layer.layout.shape[1]) {
            fail(ErrorCode::Refused,
                 "{} is a calibration for another model: its layer {} has {} inputs, and {} in {} has {}; record one "
                 "with this model",
                 file_.file->name(), match.entry->name, match.entry->width(), layer.name, model.name(),
                 layer.layout.shape[1]);
        }
        matches_[layer.key()] = match;
        if (match.sensitivity > 0.0) sensitivities.push_back(*match.sensitivity);
    }

    const std::vector<std::string> unused = matcher.unused();
    require_same_model(model, unused);
    if (!unused.empty()) {
        warnings_.push_back(
            fmt::format("the calibration has {} that the model lacks ({}), so it may be for another version",
                        counted(unused.size(), "layer"), list_some(unused, 2)));
    }
    if (!sensitivities.empty()) usual_sensitivity_ = median_of(sensitivities);
}

/// Either side may be a part of the other, but two models share a few names by chance.
void Calibration::require_same_model(const Checkpoint& model, const std::vector<std::string>& unused) const {
    const auto matrices = static_cast<std::size_t>(std::ranges::count_if(model.layers(), is_matrix));
    if (!matches_.empty() && (2 * unused.size() < file_.entries.size() || 2 * matches_.size() > matrices)) return;

    const std::string& example = unused.empty() ? file_.entries.front().name : unused.front();
    if (detect_family(model).diffusers_family != nullptr) {
        fail_with(
            {{RemedyKind::UseComfyNames}}, ErrorCode::Refused,
            "{} is a calibration for layers such as {}, and {} has the names of diffusers; give it ComfyUI's names",
            file_.file->name(), example, model.name());
    }
    fail(ErrorCode::Refused,
         "{} is a calibration for another model: {} has no matrix named {}, and lacks {} of the calibration's {}; "
         "record one with this model, or take the part of the file that it is for",
         file_.file->name(), model.name(), example, unused.size(), counted(file_.entries.size(), "layer"));
}

const CalibrationEntry* Calibration::find(const Layer& layer) const {
    const auto found = matches_.find(layer.key());
    return found != matches_.end() ? found->second.entry : nullptr;
}

double Calibration::sensitivity(const Layer& layer) const {
    if (!has_sensitivities()) return static_cast<double>(layer.weights()) / model_weights_;
    const auto found = matches_.find(layer.key());
    return found != matches_.end() ? found->second.sensitivity.value_or(usual_sensitivity_) : usual_sensitivity_;
}

double Calibration::importance(const Layer& layer) const {
    return std::max(sensitivity(layer), usual_sensitivity_ / 1000);
}

double Calibration::harm(const Layer& layer, const LayerErrors& errors) const {
    return std::sqrt(sensitivity(layer)) * errors.felt_rel_l2();
}

CalibrationPtr open_calibration(const Path& path, const Checkpoint& model, const std::stop_token& stop) {
    if (path.empty()) return nullptr;
    return std::make_shared<const Calibration>(CalibrationFile::open(path, stop), model);
}

}  // namespace ql
