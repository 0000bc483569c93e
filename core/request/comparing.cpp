#include "core/request/comparing.h"

#include <algorithm>

namespace ql {
namespace {

std::uint64_t size_of(const Source& source) {
    try {
        return source.open()->file_bytes();
    } catch (const Error&) {
        return 0;
    }
}

void note_failure(PreparedComparison& prepared, std::size_t place, const Error& failure) {
    Standing& standing = prepared.standings[place];
    const Standing known = std::exchange(standing, failed_standing(standing.path, failure));
    standing.bytes = known.bytes;
    prepared.comparisons[place].reset();
}

}  // namespace

PreparedComparison prepare(const CompareRequest& request, const JobContext& context) {
    PreparedComparison prepared{.reference = request.reference.open(context)};
    Inputs inputs{prepared.reference};
    if (!request.calibration.empty()) inputs.add(request.calibration);

    for (const Source& source : request.candidates) {
        throw_if_stopped(context.stop);
        Standing& standing = prepared.standings.emplace_back(Standing{.path = source.path});
        std::optional<Comparison>& comparison = prepared.comparisons.emplace_back();
        // A report may not replace a file even if that could not be opened.
        inputs.add(source.path);
        try {
            const CheckpointPtr candidate = source.open(context);
            for (const Path& file : candidate->files()) inputs.add(file);
            comparison = line_up(prepared.reference, candidate);
        } catch (const Error& error) {
            if (error.code() == ErrorCode::Cancelled) throw;
            standing = failed_standing(source.path, error);
            continue;
        }
        standing = standing_before(*comparison);
        comparison->calibration = open_calibration(request.calibration, *comparison->reference, context.stop);
    }
    prepared.reports = ReportFiles(inputs, {request.table, request.page});
    return prepared;
}

PreparedComparison run(PreparedComparison prepared, const JobContext& context, const PairListener& on_pair) {
    std::vector<Comparison> lined_up;
    std::vector<std::size_t> places;
    for (std::size_t place = 0; place < prepared.comparisons.size(); ++place) {
        std::optional<Comparison>& comparison = prepared.comparisons[place];
        if (!comparison) continue;
        lined_up.push_back(std::move(*comparison));
        places.push_back(place);
    }

    Comparisons outcome =
        compare_all(lined_up, context, [&](std::size_t candidate, std::size_t pair, const PairResult& result) {
            if (on_pair) on_pair(places[candidate], pair, result);
        });
    prepared.device = outcome.device;
    for (std::size_t i = 0; i < places.size(); ++i) {
        throw_if_stopped(context.stop);
        auto& [comparison, failure] = outcome.candidates[i];
        if (failure) {
            note_failure(prepared, places[i], *failure);
            continue;
        }
        prepared.standings[places[i]] = standing_after(comparison);
        prepared.comparisons[places[i]] = std::move(comparison);
    }
    return prepared;
}

std::size_t likeliest_reference(std::span<const Source> files) {
    std::vector<std::uint64_t> sizes;
    for (const Source& file : files) sizes.push_back(size_of(file));
    return static_cast<std::size_t>(std::ranges::max_element(sizes) - sizes.begin());
}

}  // namespace ql
