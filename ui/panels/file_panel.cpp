#include "ui/panels/file_panel.h"

#include "core/report/tables.h"
#include "ui/text.h"
#include "ui/widgets/parts.h"

#include <QFontDatabase>

namespace ql::ui {
namespace {

struct FileFacts {
    Table formats;
    QString origin;
    QString metadata;
};

QString origin_text(const Checkpoint& checkpoint) {
    std::vector<std::string> lines = lineage_lines(checkpoint);
    if (const std::string calls = foreign_calls_text(checkpoint); !calls.empty()) lines.push_back(calls);
    return shown_lines(lines);
}

FileFacts facts_of(const Checkpoint& checkpoint) {
    FileFacts facts{format_summary(checkpoint), origin_text(checkpoint), {}};
    for (const auto& [key, value] : checkpoint.metadata()) {
        if (facts.metadata.size() < 100'000) facts.metadata += QString("%1\n    %2\n\n").arg(shown(key), shown(value));
    }
    return facts;
}

}  // namespace

FilePanel::FilePanel(Session& session)
    : session_(session),
      format_rows_(new Rows(this)),
      formats_(new TableView("Summary by format", *format_rows_)),
      origin_(named(plain_label({}, true), "Origin")),
      metadata_(named(new QPlainTextEdit, "Metadata")) {
    metadata_->setReadOnly(true);
    metadata_->setTabChangesFocus(true);
    metadata_->setPlaceholderText("This file has no metadata.");
    metadata_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    setLayout(column({origin_, heading("Formats", 1), {formats_, 1}, heading("Metadata", 1), {metadata_, 2}}, 6));
    session.report_failures(loading_);
    connect(&session, &Session::checkpoint_changed, this, &FilePanel::load);
}

void FilePanel::load() {
    loading_.cancel();
    origin_->hide();
    metadata_->clear();
    format_rows_->replace({});
    if (!session_.checkpoint()) return;

    loading_.start(
        {}, [checkpoint = session_.checkpoint()](const JobContext&) { return facts_of(*checkpoint); },
        [this](FileFacts facts) {
            origin_->setText(facts.origin);
            origin_->setVisible(!facts.origin.isEmpty());
            metadata_->setPlainText(facts.metadata);
            format_rows_->replace(NamedTable(std::move(facts.formats)));
            formats_->fit_columns("format");
        });
}

}  // namespace ql::ui
