// What a library knows of each file. It holds no file open.
#pragma once

#include "core/check/check.h"
#include "core/library/listing.h"
#include "core/library/versions.h"

#include <functional>

namespace ql {

struct ModelSummary {
    std::uint64_t bytes = 0;
    ModelKind kind = ModelKind::Other;
    const Family* family = nullptr;  ///< As in Detection.
    std::string title{};             ///< Of the family and its variant; empty if it is not recognised.
    std::string formats{};

    Verdict verdict = Verdict::Unknown;
    std::size_t errors = 0;
    std::size_t warnings = 0;
    std::string finding{};  ///< The gravest error or warning, or why the file cannot be opened.

    std::string folder{};  ///< The one in which its node looks; empty if that is not certain.
    bool is_misplaced = false;
    std::optional<ModelTraits> traits{};
};

/// A file that cannot be opened gives a summary that says so.
ModelSummary summarise_model(const ListedFile& file);

struct Library {
    Listing listing;
    std::vector<ModelSummary> models{};                 ///< One for each of its files,
    std::vector<std::optional<std::size_t>> leaders{};  ///< and likewise; see group_versions.
};

/// `on_model` hears of each in turn, on any of the job's threads.
Library read_library(Listing listing, const JobContext& context,
                     const std::function<void(std::size_t index, const ModelSummary&)>& on_model = {});

}  // namespace ql
