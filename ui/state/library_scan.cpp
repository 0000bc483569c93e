#include "ui/state/library_scan.h"

#include "core/library/library_report.h"
#include "core/os/paths.h"

namespace ql::ui {

LibraryScan::LibraryScan() {
    rows_.replace(NamedTable(unread_library_table({})));
    announcing_.setSingleShot(true);
    announcing_.setInterval(150);
    connect(&announcing_, &QTimer::timeout, this, [this] { rows_.announce(false); });
}

void LibraryScan::start(const Path& folder) {
    struct Scanned {
        std::shared_ptr<const Library> library;
        NamedTable table;
        std::string summary;
    };
    library_.reset();
    summary_.clear();
    show_listing(nullptr, NamedTable(unread_library_table({})));
    job_.start(
        {},
        [this, folder](const JobContext& context, const BackgroundJob::Publish& publish) {
            const auto listing = shared_for_window(list_models(os::absolute(folder), context.stop));
            publish([this, listing, table = std::make_shared<NamedTable>(unread_library_table(*listing))] {
                show_listing(listing, std::move(*table));
            });
            const auto library =
                shared_for_window(read_library(*listing, context, [&](std::size_t row, const ModelSummary& model) {
                    const Trouble trouble{model.verdict == Verdict::Fails, model.is_misplaced};
                    publish([this, row, trouble, cells = library_row(listing->files[row], model)] {
                        show_model(row, cells, trouble);
                    });
                }));
            return Scanned{library, NamedTable(library_table(*library)), library_summary(*library)};
        },
        [this](Scanned scanned) {
            announcing_.stop();
            library_ = std::move(scanned.library);
            summary_ = std::move(scanned.summary);
            rows_.replace(std::move(scanned.table));
            emit finished();
        });
}

void LibraryScan::show_listing(std::shared_ptr<const Listing> listing, NamedTable table) {
    listing_ = std::move(listing);
    troubles_.assign(table.table.rows.size(), {});
    rows_.replace(std::move(table));
}

void LibraryScan::show_model(std::size_t row, Row cells, Trouble trouble) {
    rows_.edit(row) = std::move(cells);
    troubles_[row] = trouble;
    if (!announcing_.isActive()) announcing_.start();
}

}  // namespace ql::ui
