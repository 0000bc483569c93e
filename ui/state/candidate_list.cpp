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

Entry unread_entry(const Source& source) { return {source, {.path = source.path}}; }

}  // namespace

CandidateList::CandidateList(Session& session) : session_(session) {
    session.report_failures(job_);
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
        if (place == entries_.size()) entries_.push_back(unread_entry(source));
        else entries_[place] = unread_entry(source);
    }
    compare_the_rest();
    return place;
}

void CandidateList::remove(std::size_t place) {
    entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(place));
    compare_the_rest();
}

void CandidateList::swap_with_reference(std::size_t place) {
    std::vector<Source> candidates = sources();
    const Source chosen = std::exchange(candidates[place], reference_);
    std::erase_if(candidates, std::mem_fn(&Source::empty));
    set_files(chosen, candidates);
}

/// Any change of the list leads here and ends the job, so the places that a job knows stay right.
void CandidateList::compare_the_rest() {
    job_.cancel();
    failure_.reset();
    CompareRequest request{.reference = reference_, .calibration = calibration_};
    std::vector<std::size_t> places;
    for (std::size_t place = 0; place < entries_.size(); ++place) {
        if (entries_[place].standing.assessment) continue;
        places.push_back(place);
        request.candidates.push_back(entries_[place].source);
    }
    watch_files();

    const auto take_lined_up = [this, places](const std::vector<Entry>& lined_up) {
        for (std::size_t i = 0; i < places.size(); ++i) entries_[places[i]] = lined_up[i];
        watch_files();
        emit changed();
    };
    const auto take_result = [this, places](std::size_t candidate, std::size_t pair, const PairResult& result) {
        entries_[places[candidate]].comparison->results[pair] = result;
        emit pair_settled(places[candidate], pair);
    };
    const auto work = [=](const JobContext& context, const BackgroundJob::Publish& publish) {
        PreparedComparison prepared = prepare(request, context);
        publish(std::bind_front(take_lined_up, entries_of(request, prepared)));
        const auto finished =
            run(std::move(prepared), context, [&](std::size_t candidate, std::size_t pair, const PairResult& result) {
                publish(std::bind_front(take_result, candidate, pair, result));
            });
        return std::pair(finished.standings, finished.device);
    };
    const auto take_grades = [this, places](const std::pair<std::vector<Standing>, DeviceUse>& graded) {
        for (std::size_t i = 0; i < places.size(); ++i) {
            Entry& entry = entries_[places[i]];
            entry.standing = graded.first[i];
            if (entry.standing.failure) entry.comparison.reset();
        }
        session_.report_fallback(graded.second);
        watch_files();
        emit changed();
    };
    if (!reference_.empty() && !places.empty()) job_.start(session_.context(), work, take_grades);
    emit changed();
}

void CandidateList::watch_files() {
    std::vector<CheckpointPtr> files;
    for (const Entry& entry : entries_) {
        if (entry.comparison) files.insert(files.end(), {entry.comparison->reference, entry.comparison->candidate});
    }
    session_.watch(this, std::move(files), [this] { set_files(reference_, sources()); });
}

}  // namespace ql::ui
