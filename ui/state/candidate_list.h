#pragma once

#include "core/request/comparing.h"
#include "ui/session.h"

#include <memory>
#include <vector>

namespace ql::ui {

/// A reference, and the files that are held against it. Files that are added during a job wait for its end.
class CandidateList : public QObject {
    Q_OBJECT

public:
    struct Entry {
        Source source;
        Standing standing;
        /// Null until its headers are read, and if it cannot be. Its results fill in as the job goes on.
        std::shared_ptr<Comparison> comparison{};
        std::uint64_t id = 0;  ///< By which a job knows it, wherever it is in the list.
    };

    explicit CandidateList(Session& session);

    const Source& reference() const { return reference_; }
    const Path& calibration() const { return calibration_; }
    const std::vector<Entry>& entries() const { return entries_; }
    std::vector<Source> sources() const;
    std::vector<Standing> standings() const;
    /// Why the reference or the calibration could not be used, or that the job was cancelled.
    const std::optional<Error>& failure() const { return failure_; }
    const BackgroundJob& job() const { return job_; }

    /// Starts afresh. Another reference takes the draft's calibration if it is the open model, and otherwise none.
    void set_files(Source reference, const std::vector<Source>& candidates);
    void set_calibration(const Path& calibration);
    /// A file that is listed already is compared anew. Returns the place of the last one.
    std::size_t add(const std::vector<Source>& candidates);
    void remove(std::size_t place);
    /// The candidate and the reference change places.
    void swap_with_reference(std::size_t place);
    /// After a failure or a cancelling.
    void resume() { compare_the_rest(); }
    void stop() { job_.interrupt(); }

signals:
    /// Anything but the result of a single pair.
    void changed();
    void pair_settled(std::size_t place, std::size_t pair);

private:
    struct Graded {
        std::vector<Standing> standings;
        DeviceUse device;
    };

    void compare_the_rest();
    void take_lined_up(const std::vector<Entry>& lined_up);
    void take_result(std::size_t candidate, std::size_t pair, const PairResult& result);
    void take_grades(const Graded& graded);
    /// Null if it has left the list.
    Entry* entry_with(std::uint64_t id);
    void announce();

    Session& session_;
    Source reference_;
    Path calibration_;
    std::vector<Entry> entries_;
    std::uint64_t last_id_ = 0;
    std::vector<std::uint64_t> running_;  ///< Those that the job is about.
    std::optional<Error> failure_;
    BackgroundJob job_;
};

}  // namespace ql::ui
