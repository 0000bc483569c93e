#include "core/calibration/calibration_file.h"

#include "core/calibration/importance_matrix.h"
#include "core/checkpoint/names.h"
#include "core/container/containers.h"
#include "core/runtime/job.h"

#include <algorithm>
#include <cmath>
#include <mutex>

namespace ql {
namespace {

[[noreturn]] void refuse_entry(const Tensor& tensor, std::string_view layer, std::string_view fault) {
    fail(ErrorCode::InvalidFile, "{}: the calibration of layer {} is damaged: {} {}; record it again",
         tensor.source->name(), layer, tensor.name, fault);
}

enum class Signs : std::uint8_t { Any, NotNegative };

std::vector<float> read_checked(const Tensor& tensor, std::string_view layer, std::uint64_t count, Signs signs) {
    if (info(tensor.dtype).to_float == nullptr) refuse_entry(tensor, layer, "holds no plain numbers");
    if (tensor.cut_off()) refuse_entry(tensor, layer, "is cut off");
    std::vector<float> values(count);
    tensor.read_floats(0, values);
    for (const float value : values) {
        if (!std::isfinite(value)) refuse_entry(tensor, layer, "holds NaN or infinity");
        if (value < 0 && signs == Signs::NotNegative) refuse_entry(tensor, layer, "holds a negative value");
    }
    return values;
}

std::vector<float> read_sketch(const CalibrationEntry& entry) {
    if (!entry.sketch) return {};
    return read_checked(*entry.sketch, entry.name, entry.rank() * entry.width(), Signs::Any);
}

void require_version(const Header& header, const std::string& name) {
    const auto version = header.metadata.find(kCalibrationKey);
    if (version == header.metadata.end()) {
        fail(ErrorCode::InvalidFile,
             "{} is not a calibration, since its metadata has no '{}'; choose a file that the calibration node saved",
             name, kCalibrationKey);
    }
    if (version->second == std::to_string(kCalibrationVersion)) return;
    fail(ErrorCode::Unsupported, "{} is a calibration of version {}, and this Quantlens reads version {}; update it",
         name, shortened(version->second, 20), kCalibrationVersion);
}

/// Tensors of other names are left for later releases.
std::vector<CalibrationEntry> own_entries(const Header& header) {
    std::map<std::string, std::map<std::string, const Tensor*>> layers;
    for (const Tensor& tensor : header.tensors) {
        const std::size_t dot = tensor.name.rfind('.');
        if (dot != std::string::npos) layers[tensor.name.substr(0, dot)][tensor.name.substr(dot + 1)] = &tensor;
    }

    std::vector<CalibrationEntry> entries;
    for (auto& layer : layers) {
        const std::string& name = layer.first;
        auto& parts = layer.second;
        const auto number = [&](const char* part) -> std::optional<float> {
            if (parts[part] == nullptr) return std::nullopt;
            if (parts[part]->count() != 1) refuse_entry(*parts[part], name, "is not one number");
            return read_checked(*parts[part], name, 1, Signs::NotNegative).front();
        };
        const Tensor* squares = parts["squares"];
        const Tensor* sketch = parts["sketch"];
        if (squares == nullptr && sketch != nullptr) refuse_entry(*sketch, name, "has no squares beside it");
        if (squares == nullptr) continue;
        if (squares->shape.size() != 1 || squares->count() == 0) refuse_entry(*squares, name, "is not a vector");

        CalibrationEntry entry{name, *squares, std::nullopt, number("peak"), number("sensitivity")};
        if (const auto samples = number("samples"))
            entry.samples = static_cast<std::uint64_t>(std::min(*samples, 1e18F));
        if (sketch != nullptr) {
            if (sketch->shape.size() != 2 || sketch->shape[1] != entry.width())
                refuse_entry(
                    *sketch, name,
                    fmt::format("has the shape {}, and not {} columns", shape_text(sketch->shape), entry.width()));
            entry.sketch = *sketch;
        }
        entries.push_back(std::move(entry));
    }
    return entries;
}

/// The containers' own messages are about downloaded models.
Header header_of_calibration(const SourcePtr& file) {
    try {
        return container_of(*file).read(file, {});
    } catch (const Error& error) {
        if (error.code() != ErrorCode::InvalidFile) throw;
        fail(ErrorCode::InvalidFile,
             "{} is not a calibration, or is cut off; choose a file that the calibration node saved, or an importance "
             "matrix",
             file->name());
    }
}

std::vector<CalibrationEntry> entries_in(const std::shared_ptr<const InputFile>& file) {
    if (auto entries = read_old_importance_matrix(file)) return std::move(*entries);
    const Header header = header_of_calibration(file);
    if (header.gguf) return importance_entries(header, file->name());
    require_version(header, file->name());
    return own_entries(header);
}

/// The window plans again after every edit, and a calibration may have hundreds of megabytes.
void require_sound_sketches(const CalibrationFile& calibration, const std::stop_token& stop) {
    static std::mutex mutex;
    static std::string last_sound;
    if (const std::scoped_lock lock(mutex); last_sound == calibration.fingerprint()) return;
    for (const CalibrationEntry& entry : calibration.entries) {
        throw_if_stopped(stop);
        read_sketch(entry);
    }
    const std::scoped_lock lock(mutex);
    last_sound = calibration.fingerprint();
}

}  // namespace

std::vector<float> CalibrationEntry::read_squares() const {
    return read_checked(squares, name, width(), Signs::NotNegative);
}

std::uint64_t CalibrationEntry::rank() const {
    return sketch ? std::min<std::uint64_t>(sketch->shape[0], LayerInputs::kMostSketchRows) : 0;
}

LayerInputs CalibrationEntry::read_inputs() const { return {read_squares(), read_sketch(*this)}; }

CalibrationFile CalibrationFile::open(const Path& path, const std::stop_token& stop) {
    CalibrationFile calibration{std::make_shared<const InputFile>(path), {}};
    calibration.entries = entries_in(calibration.file);
    // Inputs that were all zero say nothing about a layer, and would make any error of it look free.
    std::erase_if(calibration.entries,
                  [](const CalibrationEntry& entry) { return std::ranges::max(entry.read_squares()) == 0; });
    if (calibration.entries.empty())
        fail(ErrorCode::InvalidFile, "{} is a calibration without any layer that was fed something; record it again",
             to_text(path));
    std::ranges::sort(calibration.entries, natural_less, &CalibrationEntry::name);
    require_sound_sketches(calibration, stop);
    return calibration;
}

std::string CalibrationFile::fingerprint() const {
    return fmt::format("{} {} {}", to_text(file->absolute_path()), file->size(), file->opened_as().modified);
}

}  // namespace ql
