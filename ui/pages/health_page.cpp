#include "ui/pages/health_page.h"

#include "core/jobs/repair.h"
#include "core/plan/resolve.h"
#include "core/report/documents.h"
#include "core/request/prepare.h"
#include "ui/panels/format_picker.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

#include <algorithm>

namespace ql::ui {
namespace {

Tone tone_of(Severity severity) {
    if (severity == Severity::Error) return Tone::Error;
    return severity == Severity::Warning ? Tone::Warning : Tone::Info;
}

Tone tone_of(Verdict verdict) {
    if (verdict == Verdict::Fails) return Tone::Error;
    return verdict == Verdict::Loads ? Tone::Good : Tone::Warning;
}

QWidget* changes_card(const OrderOutline& repair) {
    QStringList lines;
    for (const Change& change : repair.repairs) lines << shown(change.text());
    for (const std::string& warning : repair.warnings) lines << "Warning: " + shown(warning);
    for (const Finding& fault : repair.remaining_faults) lines << "Not repaired: " + shown(fault.message);

    Tone tone = repair.warnings.empty() ? Tone::Good : Tone::Warning;
    QString title = "Changes in " + file_name(repair.destination);
    if (!repair.remaining_faults.empty()) {
        tone = Tone::Error;
        title = file_name(repair.destination) + " is still broken";
    }
    auto* card = named(new Card(tone), "Repairs");
    card->setLayout(column({heading(title, 1), named(plain_label(lines.join('\n'), true), "Changes")}, 10));
    return card;
}

}  // namespace

HealthPage::HealthPage(Session& session)
    : session_(session),
      summary_card_(new Card(Tone::Info)),
      summary_(named(heading(), "Health summary")),
      compatibility_(named(plain_label({}, true), "Compatibility")),
      cards_(column({})),
      scan_(button("&Scan the data", this, [this] { scan(); })),
      assume_(combo_box("Format to assume")),
      repair_(button("&Repair…", this, [this] { repair(); })) {
    summary_->setWordWrap(true);
    scan_->setToolTip("Read every value, looking for NaN, infinity, bad scales and zeroed regions");
    repair_->setToolTip("Write a mended copy, with the same weights");
    assume_->addItem("Assume nothing");
    add_formats(assume_, &Format::marked);
    assume_->setToolTip("The format of the layers that nothing declares, or whose markers have lost their rotation");
    summary_card_->setLayout(column({summary_, compatibility_}, 12));
    QWidget* content = panel(column({summary_card_,
                                     row({scan_, repair_, assume_, {new JobBar(scanning_), 4}, {}}),
                                     {scrolling(panel(column({cards_, {}}))), 1}}));
    content->setMaximumWidth(1000);
    setLayout(row({{}, {content, 100}, {}}, 12));
    for (const BackgroundJob* job : {&checking_, &scanning_}) session.report_failures(*job);
    connect(&session.queue(), &ConversionQueue::ended, this, &HealthPage::show_repair);
    // The page is about the files as they are stored, so other names or adapters change nothing here.
    connect(&session, &Session::file_opened, this, &HealthPage::load);
    load();
}

void HealthPage::load() {
    checking_.cancel();
    scanning_.cancel();
    show_report({});
    compatibility_->clear();
    summary_card_->set_tone(Tone::Info);
    summary_->setText(session_.checkpoint() ? "Checking…" : "Open a checkpoint to see whether ComfyUI will load it.");
    emit checked(0, false);
    if (!session_.checkpoint()) return;
    checking_.start(
        {}, [checkpoint = as_stored(session_.checkpoint())](const JobContext&) { return check_headers(*checkpoint); },
        [this](const CheckReport& report) {
            show_report(report);
            emit checked(report.count(Severity::Error), true);
            if (point_when_checked_) point_to_assumption();
        });
}

void HealthPage::scan() {
    scanning_.start(
        {},
        [checkpoint = as_stored(session_.checkpoint())](const JobContext& context) {
            return check_data(*checkpoint, context);
        },
        [this](const CheckReport& report) {
            checking_.cancel();
            show_report(report);
            emit checked(report.count(Severity::Error), false);
        });
}

void HealthPage::show_report(const CheckReport& report) {
    report_ = report;
    summary_->setText(qt(check_summary(report)));
    summary_card_->set_tone(tone_of(report.verdict()));
    compatibility_->setText(shown_lines(compatibility_lines(report)));
    clear_layout(cards_);
    for (const Finding& finding : report.findings) cards_->addWidget(make_card(finding));
    const bool is_checked = !report.findings.empty() || !report.compatibility.formats.empty();
    const bool uncertain = is_checked && takes_assumption(*as_stored(session_.checkpoint()));
    scan_->setEnabled(session_.checkpoint() && !report.scanned);
    repair_->setEnabled(uncertain || std::ranges::any_of(report.findings, &Finding::repairable));
    assume_->setVisible(uncertain);
    if (!uncertain) assume_->setCurrentIndex(0);
}

QWidget* HealthPage::make_card(const Finding& finding) {
    auto* card = named(new Card(tone_of(finding.severity)), qt(finding.rule));
    const QString severity = qt(capitalised(severity_name(finding.severity)));
    QBoxLayout* top = row(
        {{heading(QString("%1: %2%3").arg(severity, qt(finding.rule), finding.repairable ? " (repairable)" : ""), 1),
          1}});

    // Repair has its own button here, and keeping a layer dense takes the original, which this page does not know.
    Remedies remedies = finding.remedies;
    std::erase_if(remedies, [](const Remedy& remedy) {
        return remedy.kind == RemedyKind::Repair || remedy.kind == RemedyKind::KeepLayers;
    });
    add_buttons(top, session_.offers_for(remedies), card);
    // What is missing from the file has no row to show.
    const auto has_row = [&](const std::string& name) { return layer_named(*session_.checkpoint(), name) != nullptr; };
    if (!finding.layers.empty() && has_row(finding.layers.front())) {
        top->addWidget(button(qt("Show " + counted(finding.layers.size(), "layer")), card,
                              [this, layers = finding.layers] { emit session_.layers_requested(layers); }));
    }
    card->setLayout(column({top, plain_label(shown(finding.message), true)}, 10));
    return card;
}

void HealthPage::repair() {
    Dialogs(session_, this).ask_repair(session_.source(), *session_.checkpoint(), {.assume = {chosen_format(assume_)}});
}

void HealthPage::show_repair(const ConversionQueue::Entry& job) {
    const auto* request = std::get_if<RepairRequest>(&job.order.request);
    if (request == nullptr || job.state != ConversionQueue::State::Done ||
        request->source != session_.source().model_alone())
        return;
    cards_->insertWidget(0, changes_card(job.outline));
}

void HealthPage::point_to_assumption() {
    // The list appears only once the headers have been checked.
    point_when_checked_ = checking_.running();
    if (!assume_->isVisible()) return;
    assume_->setFocus();
    assume_->showPopup();
}

void HealthPage::export_findings() {
    if (!session_.checkpoint()) return;
    const auto save = [this, report = report_](const SaveTarget& target) {
        const bool json = has_extension(target.path, ".json");
        session_.save(target, [report, json](const JobContext&) {
            return json ? check_json(report) : to_csv(findings_table(report));
        });
    };
    Dialogs(session_, this).ask_target("Export the findings", "findings", {"CSV table (*.csv)", "JSON (*.json)"}, save);
}

}  // namespace ql::ui
