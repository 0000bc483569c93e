#pragma once

#include "core/library/summary.h"
#include "ui/jobs/background_job.h"
#include "ui/models/rows.h"

#include <QTimer>

namespace ql::ui {

/// The models under one folder, a row each. The names come first, and the rest as each file is read.
class LibraryScan : public QObject {
    Q_OBJECT

public:
    /// What a row stands out for.
    struct Trouble {
        bool fails = false;
        bool is_misplaced = false;
    };

    LibraryScan();

    void start(const Path& folder);
    BackgroundJob& job() { return job_; }

    const Rows& rows() const { return rows_; }
    const Path& path_of_row(std::size_t row) const { return listing_->files[row].path; }
    Trouble trouble(std::size_t row) const { return row < troubles_.size() ? troubles_[row] : Trouble(); }
    /// Null until all files have been read.
    const Library* library() const { return library_.get(); }
    /// Likewise empty.
    const std::string& summary() const { return summary_; }

signals:
    void finished();

private:
    void show_listing(std::shared_ptr<const Listing> listing, NamedTable table);
    void show_model(std::size_t row, Row cells, Trouble trouble);

    Rows rows_;
    std::shared_ptr<const Listing> listing_;
    std::vector<Trouble> troubles_;
    std::shared_ptr<const Library> library_;
    std::string summary_;
    QTimer announcing_;
    BackgroundJob job_;
};

}  // namespace ql::ui
