#pragma once

#include "core/request/comparing.h"
#include "ui/session.h"

#include <memory>
#include <vector>

namespace ql::ui {

/// A reference, and the files that are held against it. Each is compared once, however the list changes around it.
class CandidateList : public QObject {
    Q_OBJECT

public:
    struct Entry {
        Source source;
        Standing standing;
        /// Null until its headers are read, and if it cannot be. Its results fill in as the job goes on.
        std::shared_ptr<Comparison> comparison{};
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
    void stop() { job_.interrupt(); }

signals:
    /// Anything but the result of a single pair.
    void changed();
    void pair_settled(std::size_t place, std::size_t pair);

private:
    void compare_the_rest();
    void watch_files();

    Session& session_;
    Source reference_;
    Path calibration_;
    std::vector<Entry> entries_;
    std::optional<Error> failure_;
    BackgroundJob job_;
};

}  // namespace ql::ui
