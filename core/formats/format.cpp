#include "core/formats/format.h"

#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/base/spelling.h"
#include "core/base/text.h"

#include <bit>

namespace ql {
namespace {

constexpr std::array<std::string_view, 3> kScaleModes{"standard", "mseclip", "search"};
constexpr std::array<std::string_view, 2> kRoundings{"nearest", "calibrated"};

}  // namespace

bool is_rotation_group(std::uint64_t size) {
    return size >= 4 && size <= kMaxRotation && std::has_single_bit(size) && std::countr_zero(size) % 2 == 0;
}

std::string ComfyVersion::text() const {
    return *this == kUnreleased ? "a development build" : fmt::format("0.{}.{}", minor, patch);
}

ComfyVersion ComfyVersion::parse(std::string_view typed) {
    static const Regex shape(R"(^\s*(?:ComfyUI\s*)?v?0\.(\d{1,2})(?:\.(\d{1,3}))?\s*$)", Regex::Case::Ignored);
    const auto minor = shape.replaced(typed, "$1");
    if (!minor) fail(ErrorCode::Usage, "'{}' is not a ComfyUI version such as 0.33 or 0.3.72", typed);
    const auto parts = split(typed, '.');
    return {std::stoi(*minor), parts.size() == 3 ? std::stoi(std::string(parts[2])) : 0};
}

std::optional<std::string> Format::misfit(const Shape& shape) const {
    if (dense()) return std::nullopt;
    if (shape.size() != 2 || element_count(shape) == 0) return fmt::format("{} holds only matrices", name);
    if (shape[1] > kMaxColumns) return fmt::format("rows are longer than {} columns", kMaxColumns);
    if (shape[1] % column_multiple != 0)
        return fmt::format("{} needs a width divisible by {}, not {}", name, column_multiple, shape[1]);
    if (shape[0] % row_multiple != 0)
        return fmt::format("{} needs rows divisible by {}, not {}", name, row_multiple, shape[0]);
    return std::nullopt;
}

bool Format::is_survived(const LayerErrors& errors, Rounding rounding) const {
    // One less the cosine is about half the squared error.
    const auto most_error = [](double cosine) { return std::sqrt(2 * (1 - cosine)); };
    const auto is_within = [&](double cosine) {
        // A scale in f16 can overflow or vanish, which changes the size of the weights more than their direction.
        const bool has_wrong_size = is_gguf() && errors.sums.rel_l2() > most_error(cosine);
        return errors.sums.cosine() > cosine && !has_wrong_size;
    };
    if (is_within(least_cosine)) return true;

    const double relaxed = 1 - (kCalibratedAllowance * kCalibratedAllowance * (1 - least_cosine));
    return rounding == Rounding::Calibrated && is_within(relaxed) && errors.felt_rel_l2() < most_error(least_cosine);
}

Encoding Format::encoding_with(std::uint32_t rotation, ScaleMode scales) const {
    Encoding result = encoding;
    if (rotated) result.rotation = rotation;

    // A way of choosing scales that the codec does not have leaves the standard one.
    const bool clips = scales == ScaleMode::MseClip && is_integer(encoding.codec);
    const bool searches = scales == ScaleMode::Search && encoding.can_search();
    if (clips || searches) result.scales = scales;
    return result;
}

std::string_view scale_mode_name(ScaleMode mode) { return kScaleModes[static_cast<std::size_t>(mode)]; }

ScaleMode scale_mode_named(std::string_view name) {
    const std::vector<std::string> names(kScaleModes.begin(), kScaleModes.end());
    return static_cast<ScaleMode>(choice_named(name, names, "a way to choose scales"));
}

std::string_view rounding_name(Rounding rounding) { return kRoundings[static_cast<std::size_t>(rounding)]; }

Rounding rounding_named(std::string_view name) {
    const std::vector<std::string> names(kRoundings.begin(), kRoundings.end());
    return static_cast<Rounding>(choice_named(name, names, "a way to round"));
}

std::vector<std::string> names_of(const std::vector<const Format*>& formats) {
    std::vector<std::string> names;
    for (const Format* format : formats) names.emplace_back(format->name);
    return names;
}

}  // namespace ql
