#include "core/formats/test_cases.h"

#include "core/base/error.h"
#include "core/formats/format.h"

namespace ql {

std::vector<std::pair<std::string, TestCase>> standard_test_cases() {
    static constexpr std::array kSources{Codec::Bf16, Codec::F16, Codec::F32};
    std::vector<std::pair<std::string, TestCase>> cases;
    for (const Format& format : all_formats()) {
        for (const ScaleMode mode : {ScaleMode::Standard, ScaleMode::MseClip, ScaleMode::Search}) {
            Encoding encoding = format.encoding_with(kDefaultRotation, mode);
            if (encoding.scales != mode) continue;
            const Codec source = format.dense() ? encoding.codec : kSources[cases.size() % kSources.size()];
            cases.emplace_back(fmt::format("{}, {} scales", format.name, scale_mode_name(mode)),
                               TestCase{source, encoding, 5, 1280});
            if (!traits_of(encoding.codec).takes_feedback) continue;
            encoding.rounding = Rounding::Calibrated;
            cases.emplace_back(cases.back().first + ", calibrated", TestCase{source, encoding, 5, 1280});
        }
    }
    return cases;
}

}  // namespace ql
