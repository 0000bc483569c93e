// Several models in several variants, as a user asks for them.
#pragma once

#include "core/request/requests.h"

#include <string>
#include <vector>

namespace ql {

/// All that a conversion has besides its model and its destination. Saved under its name, it is a preset.
struct BatchVariant {
    std::string name;
    /// Of its source only the adapters count. It has no destination and no reports.
    ConvertRequest choices{};

    bool operator==(const BatchVariant&) const = default;
};

/// The request's choices, named after its format or its goal.
BatchVariant variant_of(const ConvertRequest& request);
/// The variant as words, such as "fp8, 2 pins, calibrated".
std::string variant_text(const BatchVariant& variant);

constexpr const char* kUsualNamePattern = "{model}_{variant}";

struct Batch {
    std::vector<Source> sources{};
    std::vector<BatchVariant> variants{};
    Path folder{};
    std::string name_pattern = kUsualNamePattern;
    std::vector<std::string> base_models{};  ///< Their repositories on the Hugging Face Hub, for the card.
    bool strip_private = false;

    bool operator==(const Batch&) const = default;
};

/// Unless the batch has those choices already. A name that is taken gets a number.
void add_variant(Batch& batch, BatchVariant variant);

/// The conversion of one source into one variant, without a destination.
ConvertRequest request_for(const Batch& batch, const Source& source, const BatchVariant& variant);

/// With every path absolute, and spelt alike however its folder was typed, so that a later run knows the file again.
/// A relative one is taken to start at `base`.
BatchVariant with_settled_paths(BatchVariant variant, const Path& base = {});
Batch with_settled_paths(Batch batch, const Path& base = {});

}  // namespace ql
