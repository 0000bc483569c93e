#include "ui/state/candidate_list.h"

#include <algorithm>

namespace ql::ui {
namespace {

using Entry = CandidateList::Entry;

/// The entries as they now stand. Their files are closed in the background, whoever lets go of them last.
std::vector<Entry> entries_of(const CompareRequest& request, const PreparedComparison& prepared) {
    std::vector<Entry> entries;
    for (std::size_t i = 0; i < request.candidates.size(); ++i) {
        Entry& entry = entries.emplace_back(Entry{request.candidates[i], prepared.standings[i]});
        if (!prepared.comparisons[i]) continue;
        Comparison own = prepared.comparisons[i].value();
        own.reference = released_in_background(own.reference);
        own.candidate = released_in_background(own.candidate);
        own.alignment = released_in_background(own.alignment);
        own.calibration = released_in_background(own.calibration);
        entry.comparison = std::make_shared<Comparison>(std::move(own));
    }
    return entries;
}

}  // namespace

CandidateList::CandidateList(Session& session) : session_(session) {
    connect(&job_, &BackgroundJob::failed, this, [this](const Error& error) {
        failure_ = error;
        emit changed();
    });
}

std::vector<Source> CandidateList::sources() const {
    std::vector<Source> sources;
    for (const Entry& entry : entries_) sources.push_back(entry.source);
    return sources;
}

std::vector<Standing> CandidateList::standings() const {
    std::vector<Standing> standings;
    for (const Entry& entry : entries_) standings.push_back(entry.standing);
    return standings;
}

void CandidateList::set_files(Source reference, const std::vector<Source>& candidates) {
    if (reference != reference_) {
        const PlanRequest& drafted = session_.draft().request().input;
        calibration_ = reference == drafted.source ? drafted.calibration : Path();
    }
    reference_ = std::move(reference);
    job_.cancel();
    entries_.clear();
    add(candidates);
}

void CandidateList::set_calibration(const Path& calibration) {
    calibration_ = calibration;
    set_files(reference_, sources());
}

std::size_t CandidateList::add(const std::vector<Source>& candidates) {
    std::size_t place = 0;
    for (const Source& source : candidates) {
        place = static_cast<std::size_t>(std::ranges::find(entries_, source, &Entry::source) - entries_.begin());
        if (place == entries_.size()) entries_.emplace_back();
        entries_[place] = {.source = source, .standing = {.path = source.path}, .id = ++last_id_};
    }
    compare_the_rest();
    return place;
}

void CandidateList::remove(std::size_t place) {
    entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(place));
    if (job_.running()) compare_the_rest();
    else announce();
}

void CandidateList::swap_with_reference(std::size_t place) {
    std::vector<Source> candidates = sources();
    const Source chosen = std::exchange(candidates[place], reference_);
    std::erase_if(candidates, std::mem_fn(&Source::empty));
    set_files(chosen, candidates);
}

Entry* CandidateList::entry_with(std::uint64_t id) {
    const auto found = std::ranges::find(entries_, id, &Entry::id);
    return found != entries_.end() ? &*found : nullptr;
}

void CandidateList::compare_the_rest() {
    const auto is_listed = [this](std::uint64_t id) { return entry_with(id) != nullptr; };
    if (job_.running() && std::ranges::any_of(running_, is_listed)) {
        announce();
        return;
    }

    job_.cancel();
    failure_.reset();
    running_.clear();
    CompareRequest request{.reference = reference_, .calibration = calibration_};
    for (const Entry& entry : entries_) {
        if (entry.standing.assessment) continue;
        running_.push_back(entry.id);
        request.candidates.push_back(entry.source);
    }

    const auto work = [this, request](const JobContext& context, const BackgroundJob::Publish& publish) {
        PreparedComparison prepared = prepare(request, context);
        publish(std::bind_front(&CandidateList::take_lined_up, this, entries_of(request, prepared)));
        const auto hand_over = [&](std::size_t candidate, std::size_t pair, const PairResult& result) {
            publish(std::bind_front(&CandidateList::take_result, this, candidate, pair, result));
        };
        const PreparedComparison finished = run(std::move(prepared), context, hand_over);
        return Graded{finished.standings, finished.device};
    };
    if (!reference_.empty() && !running_.empty())
        job_.start(session_.context(), work, std::bind_front(&CandidateList::take_grades, this));
    announce();
}

void CandidateList::take_lined_up(const std::vector<Entry>& lined_up) {
    for (std::size_t i = 0; i < running_.size(); ++i) {
        Entry* entry = entry_with(running_[i]);
        if (entry == nullptr) continue;
        entry->standing = lined_up[i].standing;
        entry->comparison = lined_up[i].comparison;
    }
    announce();
}

void CandidateList::take_result(std::size_t candidate, std::size_t pair, const PairResult& result) {
    Entry* entry = entry_with(running_[candidate]);
    if (entry == nullptr) return;
    entry->comparison->results[pair] = result;
    emit pair_settled(static_cast<std::size_t>(entry - entries_.data()), pair);
}

void CandidateList::take_grades(const Graded& graded) {
    for (std::size_t i = 0; i < running_.size(); ++i) {
        Entry* entry = entry_with(running_[i]);
        if (entry == nullptr) continue;
        entry->standing = graded.standings[i];
        if (entry->standing.failure) entry->comparison.reset();
    }
    session_.report_fallback(graded.device);
    running_.clear();
    compare_the_rest();
}

void CandidateList::announce() {
    std::vector<CheckpointPtr> files;
    for (const Entry& entry : entries_) {
        if (entry.comparison) files.insert(files.end(), {entry.comparison->reference, entry.comparison->candidate});
    }
    session_.watch(this, std::move(files), [this] { set_files(reference_, sources()); });
    emit changed();
}

}  // namespace ql::ui
