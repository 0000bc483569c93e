#include "core/check/scan.h"

#include "core/base/units.h"
#include "core/check/rules.h"

#include <algorithm>

namespace ql {
namespace {

enum Fault : std::uint8_t { kNotFinite, kInfiniteBuffer, kBadScale, kZeroedCodes, kZeroedRegion, kFaultCount };

constexpr std::array<RuleText, kFaultCount> kScanRules{{
    {.id = "not-finite",
     .severity = Severity::Error,
     .symptom = "ComfyUI renders black or noise.",
     .advice = "Download it again, or convert again from the original."},
    {.id = "infinite-buffer",
     .severity = Severity::Note,
     .symptom = "Masks hold infinity on purpose.",
     .advice = "If it is not a mask, download the file again."},
    {.id = "bad-scale",
     .severity = Severity::Error,
     .symptom = "The weights under it are lost, so ComfyUI renders noise or loses detail.",
     .advice = "Download it again, or convert again from the original."},
    {.id = "zeroed-codes",
     .severity = Severity::Error,
     .symptom = "The weights are lost, so ComfyUI renders noise or loses detail.",
     .advice = "The download is probably damaged: get it again."},
    {.id = "zeroed-region",
     .severity = Severity::Warning,
     .symptom = "Some models have such layers; an interrupted download leaves them too.",
     .advice = "Check the file's SHA-256 against its download page."},
}};

/// A disk block: what a lost write leaves.
constexpr std::size_t kZeroRun = 4096;
constexpr std::uint64_t kPiece = std::uint64_t{1} << 20U;

}  // namespace

/// Keeps the earliest instance of each fault per layer, whichever thread finds it first.
class FaultLog {
public:
    void add(Fault fault, const Layer& layer, std::uint64_t position, std::string cause) {
        const std::scoped_lock lock(mutex_);
        const auto entry = std::pair(position, std::move(cause));
        auto& kept = faults_[fault].try_emplace(&layer, entry).first->second;
        kept = std::min(kept, entry);
    }

    bool has_errors() const {
        const std::scoped_lock lock(mutex_);
        for (std::size_t fault = 0; fault < kFaultCount; ++fault) {
            if (kScanRules[fault].severity == Severity::Error && !faults_[fault].empty()) return true;
        }
        return false;
    }

    std::vector<Finding> findings() const {
        const std::scoped_lock lock(mutex_);
        std::vector<Finding> list;
        for (std::size_t fault = 0; fault < kFaultCount; ++fault) {
            std::vector<std::string> names;
            for (const auto& entry : faults_[fault]) names.push_back(entry.first->name);
            if (!names.empty())
                list.push_back(
                    layer_finding(kScanRules[fault], std::move(names), faults_[fault].begin()->second.second));
        }
        return list;
    }

private:
    mutable std::mutex mutex_;
    std::array<std::map<const Layer*, std::pair<std::uint64_t, std::string>>, kFaultCount> faults_;
};

namespace {

bool all_zero(std::span<const std::uint8_t> bytes) {
    return bytes.empty() || (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

template <class T>
bool any_with_bits(std::span<const std::uint8_t> bytes, T mask) {
    T found = 0;
    for (std::size_t i = 0; i + sizeof(T) <= bytes.size(); i += sizeof(T)) {
        T element = 0;
        std::memcpy(&element, bytes.data() + i, sizeof element);
        found |= static_cast<T>((element & mask) == mask);
    }
    return found != 0;
}

/// A quick test that spares sound data the conversion to floats.
bool may_be_not_finite(DType dtype, std::span<const std::uint8_t> bytes) {
    if (dtype == DType::BF16) return any_with_bits<std::uint16_t>(bytes, 0x7F80);
    if (dtype == DType::F16) return any_with_bits<std::uint16_t>(bytes, 0x7C00);
    if (dtype == DType::F32) return any_with_bits<std::uint32_t>(bytes, 0x7F800000);
    return dtype != DType::F8E4M3 || any_with_bits<std::uint8_t>(bytes, 0x7F);
}

/// What the bytes of a tensor mean, where the file keeps them in U8.
DType element_type(const Layer& layer, const Tensor& tensor) {
    const Format* format = layer.layout.format;
    if (tensor.dtype != DType::U8 || format == nullptr) return tensor.dtype;
    if (&tensor == layer.stored.weight) return format->comfy.weight_dtype;
    if (!format->comfy.block_scales || layer.stored.role_of(tensor) != format->comfy.block_scales) return tensor.dtype;
    return format->encoding.codec == Codec::Mxfp8 ? DType::F8E8M0 : DType::F8E4M3;
}

bool is_scale(const Layer& layer, const Tensor& tensor) {
    const auto role = layer.stored.role_of(tensor);
    if (!role) return false;

    const RoleTraits traits = traits_of(*role);
    // Of two names for the weight's scale, only the one in force is ever read.
    if (traits.known_to_comfyui_as == Role::Scale) return &tensor == layer.stored.scale();
    return traits.scales_weights || traits.scales_activations;
}

/// Zero of either sign, in a format of sign and magnitude.
bool only_zeros(std::span<const std::uint8_t> codes, std::uint8_t magnitude_bits) {
    return std::ranges::none_of(codes, [=](std::uint8_t byte) { return (byte & magnitude_bits) != 0; });
}

/// Some writers give a weight of zeros the scale zero.
bool has_no_codes(const Layer& layer, Workspace& space) {
    const Tensor* weight = layer.stored.weight;
    if (weight == nullptr) return false;
    std::uint8_t magnitude_bits = is_fp8(weight->dtype) ? 0x7F : 0xFF;
    if (layer.layout.encoding.codec == Codec::Nvfp4) magnitude_bits = 0x77;
    for (std::uint64_t offset = 0; offset < weight->bytes(); offset += kPiece) {
        space.check_stop();
        space.other.bytes.resize(std::min(kPiece, weight->bytes() - offset));
        weight->read(offset, space.other.bytes);
        if (!only_zeros(space.other.bytes, magnitude_bits)) return false;
    }
    return true;
}

void scan_values(const Layer& layer, const Tensor& tensor, std::uint64_t offset, Workspace& space, FaultLog& log) {
    const DType dtype = element_type(layer, tensor);
    const bool scale = is_scale(layer, tensor);
    if (!info(dtype).is_float || info(dtype).to_float == nullptr || (!scale && !may_be_not_finite(dtype, space.bytes)))
        return;
    const std::size_t width = info(dtype).bits / 8;
    const auto values = space.first_values.floats(space.bytes.size() / width);
    to_floats(dtype, space.bytes.data(), values);
    // Blocks and rows that are all zero may have a zero scale; rows are judged with their codes.
    const bool zero_is_bad = scale && tensor.count() == 1 && values[0] == 0 && !has_no_codes(layer, space);
    // AWQ's codes have an offset of their own, so its scales may take either sign.
    const bool negative_is_bad = scale && layer.layout.scheme != Scheme::Awq;
    const bool is_parameter = layer.is_weight() || layer.name.ends_with("bias");
    bool infinity_noted = false;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const float value = values[i];
        const bool bad_scale = zero_is_bad || (value < 0 && negative_is_bad);
        const bool mask_like = std::isinf(value) && !is_parameter;
        if ((std::isfinite(value) && !bad_scale) || (mask_like && std::exchange(infinity_noted, true))) continue;
        const std::uint64_t index = (offset / width) + i;
        const Fault fault = mask_like ? kInfiniteBuffer : kNotFinite;
        log.add(scale ? kBadScale : fault, layer, index,
                fmt::format("element {} of {} is {}", index, tensor.name,
                            std::isnan(value) ? "NaN" : fmt::format("{}", value)));
        if (!mask_like) return;
    }
}

void scan_zeros(const Layer& layer, const Tensor& tensor, std::uint64_t offset, std::span<const std::uint8_t> bytes,
                FaultLog& log) {
    const bool is_matrix = &tensor == layer.stored.weight && layer.is_weight() && tensor.shape.size() >= 2;
    if (is_scale(layer, tensor) && bytes.size() == tensor.bytes() && tensor.count() > 1 && all_zero(bytes)) {
        log.add(kZeroedRegion, layer, 0, fmt::format("{} is all zeros", tensor.name));
    }
    if (!is_matrix) return;
    // Any run of kZeroRun bytes covers a whole half-size step, from which it is then measured.
    constexpr std::size_t kStep = kZeroRun / 2;
    for (std::size_t at = 0; at < bytes.size(); at += kStep) {
        if (!all_zero(bytes.subspan(at, std::min(kStep, bytes.size() - at)))) continue;
        std::size_t begin = at;
        std::size_t end = at;
        while (begin > 0 && bytes[begin - 1] == 0) --begin;
        while (end < bytes.size() && bytes[end] == 0) ++end;
        if (end - begin < std::min<std::uint64_t>(kZeroRun, tensor.bytes())) continue;
        log.add(kZeroedRegion, layer, offset + begin,
                fmt::format("at least {} of {} are zeros, from byte {}", size_text(end - begin), tensor.name,
                            offset + begin));
        return;
    }
}

/// A row's scale comes from its largest weight, so the two can contradict each other.
void scan_row_scale(const Layer& layer, const Rows& row, std::uint64_t index, FaultLog& log) {
    const float scale = *row.row_scales;
    // Writers give a row of zeros a tiny scale, or that of a peak of 1, or 1 itself.
    const bool live = scale > 1e-6F && scale != 1 && scale != 1.0F / 127 && scale != 1.0F / 7;
    const bool blank = all_zero({row.codes, row.code_bytes()});
    if (blank && live)
        log.add(kZeroedCodes, layer, index, fmt::format("row {} has a scale, but its codes are all zero bytes", index));
    const bool lost_blocks =
        live && row.block_scale_count() > 0 && all_zero({row.block_scales, row.block_scale_count()});
    if (!blank && (scale == 0 || lost_blocks))
        log.add(kBadScale, layer, index, fmt::format("row {} has codes, but its scale is zero", index));
}

/// Whether a block's codes call for a scale above the byte 0. In mxfp8 that byte is the least scale, which really tiny
/// weights get; but theirs stay below the top binade of codes, where any other block has its peak.
bool needs_scale(Codec codec, std::span<const std::uint8_t> codes) {
    constexpr std::uint8_t kCodeOf224 = 0x76;
    if (codec == Codec::Nvfp4) return !only_zeros(codes, 0x77);
    return std::ranges::any_of(codes, [](std::uint8_t code) { return (code & 0x7FU) >= kCodeOf224; });
}

/// Blocks of nvfp4 or mxfp8 that have codes under a zero scale.
std::size_t count_lost_blocks(const Rows& rows) {
    const std::size_t bytes = rows.encoding.code_bytes(rows.encoding.block);
    std::size_t lost = 0;
    for (std::size_t b = 0; b < rows.block_scale_count(); ++b)
        lost +=
            rows.block_scales[b] == 0 && needs_scale(rows.encoding.codec, {rows.codes + (b * bytes), bytes}) ? 1 : 0;
    return lost;
}

void scan_rows(const Layer& layer, Slice band, Workspace& space, FaultLog& log) {
    const Encoding& encoding = layer.layout.encoding;
    std::size_t lost = 0;
    for (const Slice run : space.runs_of(band, layer.layout.columns)) {
        space.check_stop();
        const Rows rows = layer.layout.read(run.first, run.count, space.source);
        for (std::size_t i = 0; i < rows.row_scale_count(); ++i)
            scan_row_scale(layer, rows.slice(i, 1), run.first + i, log);
        if (!has_row_scales(encoding.codec)) lost += count_lost_blocks(rows);
        const auto levels = std::span(rows.encoding.levels)
                                .first(encoding.codec == Codec::Codebook ? std::size_t{1} << encoding.bits : 0);
        // comfy-kitchen's fitted codebooks come out unsorted where a layer has many dead rows, so order proves nothing.
        if (!levels.empty() && std::ranges::count(levels, levels[0]) == std::ssize(levels) &&
            !all_zero({rows.codes, rows.code_bytes()}))
            log.add(kBadScale, layer, 0, "its codebook has only one level");
    }
    // A few tiny blocks do round to a zero scale.
    if (lost > band.count * encoding.blocks(layer.layout.columns) / 10) {
        log.add(
            kBadScale, layer, band.first,
            fmt::format("{} from row {} on have codes, but their scale is zero", counted(lost, "block"), band.first));
    }
}

/// Whether rows or blocks have scales of their own, which scan_rows can hold against their codes.
bool has_own_scales(const Layer& layer) {
    const Layout& layout = layer.layout;
    if (!layout.reads_as_stored || !layout.quantized) return false;
    return has_block_scales(layout.encoding.codec) ||
           (is_integer(layout.encoding.codec) && layer.stored.scale()->count() == layout.rows);
}

}  // namespace

std::span<const RuleText> scan_rules() { return kScanRules; }

Scan::Scan() : log_(std::make_unique<FaultLog>()) {}

Scan::~Scan() = default;

void Scan::schedule_tensor(TaskList& tasks, const Layer& layer, const Tensor& tensor) {
    Stage stage{.item = layer.name, .slices = slices_of({0, tensor.bytes()}, kPiece), .bytes = tensor.bytes()};
    tasks.add(std::move(stage), [this, &layer, &tensor](Workspace& space, Slice piece) {
        space.bytes.resize(piece.count);
        tensor.read(piece.first, space.bytes);
        scan_values(layer, tensor, piece.first, space, *log_);
        scan_zeros(layer, tensor, piece.first, space.bytes, *log_);
    });
}

void Scan::schedule_rows(TaskList& tasks, const Layer& layer) {
    if (!has_own_scales(layer)) return;
    Stage stage = stage_over(layer);
    // Other stages read the same bytes at about the same time, so this one adds nothing to the progress.
    stage.bytes = 0;
    tasks.add(std::move(stage), [this, &layer](Workspace& space, Slice band) { scan_rows(layer, band, space, *log_); });
}

bool Scan::has_errors() const { return log_->has_errors(); }

std::vector<Finding> Scan::findings() const { return log_->findings(); }

std::vector<Finding> scan_data(const Checkpoint& checkpoint, const JobContext& context) {
    checkpoint.require_intact();
    std::vector<std::pair<const Tensor*, const Layer*>> tensors;
    for (const Layer& layer : checkpoint.layers()) {
        for (const Tensor* tensor : layer.tensors()) tensors.emplace_back(tensor, &layer);
    }
    std::ranges::stable_sort(tensors, earlier_in_file, &decltype(tensors)::value_type::first);
    Scan scan;
    TaskList tasks(context, "Scanning");
    for (const auto& [tensor, layer] : tensors) {
        scan.schedule_tensor(tasks, *layer, *tensor);
        if (tensor == layer->stored.weight) scan.schedule_rows(tasks, *layer);
    }
    tasks.run();
    checkpoint.require_intact();
    return scan.findings();
}

}  // namespace ql
