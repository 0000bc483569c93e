#include "ui/pages/compare_page.h"

#include "core/report/documents.h"
#include "core/report/prediction.h"
#include "core/request/comparing.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

#include <algorithm>

namespace ql::ui {
namespace {

constexpr std::array kSlotNames{"Reference", "Candidate"};
constexpr std::array<const char*, kPairStateCount> kStateTitles{
    "Pending", "Identical", "Differ", "Other shape", "Only in reference", "Only in candidate"};
constexpr auto kChooseFiles = "Choose a reference and a candidate, or drop two files here.";

/// A pair's views point into both checkpoints, so this pointer keeps them open for as long as a job has it.
PairPtr shared_pair(const Comparison& comparison, const LayerPair& pair) {
    struct Owners {
        CheckpointPtr reference;
        CheckpointPtr candidate;
        std::shared_ptr<const Alignment> alignment;
    };
    const auto owners =
        std::make_shared<Owners>(Owners{comparison.reference, comparison.candidate, comparison.alignment});
    return {owners, &pair};
}

QString why_no_maps(const LayerPair& pair) {
    if (pair.reference.empty() || pair.candidate.empty()) return "This layer is in only one of the files.";
    if (!pair.reference.readable() || !pair.candidate.readable()) return "One of the two layers cannot be decoded.";
    if (pair.reference.shape() != pair.candidate.shape() || pair.reference.rows() != pair.candidate.rows())
        return "The two layers have different shapes.";
    return pair.reference.rows() == 0 ? "This tensor is empty." : QString();
}

}  // namespace

ComparePage::ComparePage(Session& session)
    : session_(session),
      verdict_(named(new ElidedLabel, "Verdict")),
      prediction_(named(hint(), "Comparison's prediction")),
      rows_(new Rows(this)),
      table_(new TablePane("Comparison", session.selection(), *rows_)),
      overview_(
          new Overview(session.selection(), "The errors of layers that differ will show here, by block and role.")),
      title_(named(elided_heading(), "Compared layer")),
      note_(named(hint(), "Comparison note")),
      heat_(new HeatView(session)),
      values_(new Plot("Both value histograms")),
      errors_(new Plot("Difference histogram")),
      text_rows_(new Rows(this)),
      texts_(new TableView("Metadata and markers", *text_rows_)),
      tabs_(named(new QTabWidget, "Comparison views")) {
    verdict_->setFont(std::unique_ptr<QLabel>(heading({}, 1))->font());
    for (const int direction : {-1, 1}) {
        QPushButton* step =
            button(direction < 0 ? "&Previous" : "&Next", this, [this, direction] { step_to_difference(direction); });
        step->setAutoRepeat(true);
        table_->tools().addWidget(step);
    }
    QSplitter* left =
        splitter("Compare rows", Qt::Vertical,
                 {{panel(column({make_state_buttons(), {table_, 1}, new JobBar(comparing_)})), 390}, {overview_, 190}});
    setLayout(column({make_slots(),
                      verdict_,
                      prediction_,
                      {splitter("Compare columns", Qt::Horizontal, {{left, 720}, {make_details(), 620}}), 1}},
                     6));

    session.report_failures(comparing_);
    session.report_failures(counting_);
    redraw_.setSingleShot(true);
    redraw_.setInterval(200);
    connect(&redraw_, &QTimer::timeout, this, [this] { show_results(false); });
    connect(&session.selection(), &LayerSelection::current_changed, this, &ComparePage::show_current_pair);
    connect(tabs_, &QTabWidget::currentChanged, this, &ComparePage::show_histograms);
    connect(&comparing_, &BackgroundJob::failed, this,
            [this] { table_->set_empty_text("The files could not be compared. Choose others above."); });
    set_files({}, {});
}

QBoxLayout* ComparePage::make_slots() {
    std::array<QWidget*, 2> slots_shown{};
    for (std::size_t slot = 0; slot < sources_.size(); ++slot) {
        names_[slot] = named(new ElidedLabel, kSlotNames[slot] + QString(" file"));
        slots_shown[slot] = panel(row(
            {button(kSlotNames[slot] + QString("…"), this, [this, slot] { choose_file(slot); }), {names_[slot], 1}}));
    }
    calibration_button_ = named(button({}, this, [this] { choose_calibration(); }), "Compare with a calibration");
    return row({{slots_shown[0], 1},
                button("S&wap", this, [this] { set_files(Source(sources_[1]), Source(sources_[0])); }),
                {slots_shown[1], 1},
                calibration_button_,
                button("Export page…", this, [this] { export_html(); })});
}

QBoxLayout* ComparePage::make_state_buttons() {
    QBoxLayout* line = row({});
    for (std::size_t state = 0; state < kPairStateCount; ++state) {
        state_buttons_[state] = button(kStateTitles[state], this, [this] { filter_by_state(); });
        state_buttons_[state]->setCheckable(true);
        state_buttons_[state]->setToolTip("Show only these layers");
        line->addWidget(state_buttons_[state]);
    }
    line->addStretch();
    return line;
}

QWidget* ComparePage::make_details() {
    QLabel* reading = named(plain_label({}, true), "Weight under the pointer");
    reading->setFixedHeight((2 * fontMetrics().lineSpacing()) + 2);
    connect(heat_, &HeatView::described, reading, &QLabel::setText);
    QBoxLayout* tools = row({{reading, 1},
                             button("Whole layer", this, [this] { heat_->show_all(); }),
                             button("&Go to the worst weight", this, [this] { heat_->go_to_worst(); })});
    tabs_->addTab(panel(column({{heat_, 1}, tools}, 6)), "Heat maps");
    tabs_->addTab(panel(column({values_, errors_}, 4)), "Histograms");
    tabs_->addTab(texts_, "Metadata and markers");
    texts_->set_empty_text("The metadata and the markers are the same.");
    return panel(column({title_, note_, {tabs_, 1}}));
}

void ComparePage::choose_file(std::size_t slot) {
    const auto chosen =
        Dialogs(session_, this).ask_checkpoint(QString("Choose the %1").arg(QString(kSlotNames[slot]).toLower()));
    if (!chosen) return;
    auto sources = sources_;
    sources[slot] = *chosen;
    set_files(sources[0], sources[1]);
}

void ComparePage::choose_calibration() {
    const std::optional<Path> chosen = calibration_.empty() ? Dialogs(session_, this).ask_calibration() : Path();
    if (!chosen) return;
    calibration_ = *chosen;
    set_files(Source(sources_[0]), Source(sources_[1]));
}

void ComparePage::showEvent(QShowEvent* /*event*/) {
    if (!has_files() && session_.checkpoint()) set_files(session_.source(), {});
    show_histograms();
}

bool ComparePage::take_choice(const Remedy& remedy) {
    auto sources = sources_;
    for (Source& source : sources) {
        if (to_text(source.path) == remedy.file) source = source.with_choice(remedy);
    }
    if (sources == sources_) return false;
    set_files(sources[0], sources[1]);
    return true;
}

void ComparePage::set_files(const Source& reference, const Source& candidate) {
    comparing_.cancel();
    if (reference != sources_[0]) {
        const PlanRequest& drafted = session_.draft().request().input;
        calibration_ = reference == drafted.source ? drafted.calibration : Path();
    }
    calibration_button_->setText(calibration_.empty() ? "Calibration…" : "Remove calibration");
    calibration_button_->setToolTip(tooltip(shown(to_text(calibration_))));
    calibration_button_->setEnabled(!reference.empty());
    sources_ = {reference, candidate};
    for (std::size_t slot = 0; slot < sources_.size(); ++slot) {
        names_[slot]->set_text(sources_[slot].empty() ? "none chosen" : source_name(sources_[slot]));
        names_[slot]->setToolTip(tooltip(shown(to_text(sources_[slot].path))));
    }
    const bool both = !reference.empty() && !candidate.empty();
    table_->set_empty_text(both ? "Reading…" : kChooseFiles);
    show_lined_up({}, {}, {});
    if (!both) return;
    comparing_.start(
        session_.context(),
        [this, request = CompareRequest{reference, {candidate}, calibration_}](const JobContext& context,
                                                                               const BackgroundJob::Publish& publish) {
            PreparedComparison prepared = prepare(request, context);
            if (const auto& failure = prepared.standings[0].failure) throw Error(*failure);
            Comparison lined_up = prepared.comparisons[0].value();
            lined_up.reference = released_in_background(lined_up.reference);
            lined_up.candidate = released_in_background(lined_up.candidate);
            lined_up.alignment = released_in_background(lined_up.alignment);
            lined_up.calibration = released_in_background(lined_up.calibration);
            auto first = std::make_shared<std::tuple<Comparison, NamedTable, NamedTable>>(
                lined_up, comparison_table(lined_up), text_difference_table(lined_up));
            publish(
                [this, first] { std::apply(std::bind_front(&ComparePage::show_lined_up, this), std::move(*first)); });
            return run(std::move(prepared), context,
                       [&](std::size_t, std::size_t index, const PairResult& result) {
                           publish([this, index, result] {
                               comparison_.results[index] = result;
                               rows_->edit(index) =
                                   comparison_row(comparison_.alignment->pairs[index], result, comparison_.calibration);
                               if (!redraw_.isActive()) redraw_.start();
                           });
                       })
                .device;
        },
        [this](const DeviceUse& device) {
            session_.report_fallback(device);
            show_results(true);
            filter_by_state();
            show_usual_columns(total_agreement(comparison_).second.total > 0);
            if (const auto prediction = prediction_of(comparison_)) {
                prediction_->setText(qt(prediction_text(*prediction)));
                table_->view().sort_largest_first("harm");
            }
            if (isVisible() && session_.selection().names().empty()) step_to_difference(1);
        });
}

void ComparePage::show_usual_columns(bool same_formats) {
    TableView& view = table_->view();
    if (comparison_.calibration)
        view.show_columns({"name", "state", "candidate_format", "rel_l2", "output_rel_l2", "harm"});
    else if (same_formats) view.show_columns({"name", "state", "rel_l2", "cosine", "codes_equal", "scales_equal"});
    else view.show_columns({"name", "state", "reference_format", "candidate_format", "rel_l2", "cosine"});
    view.fit_columns();
}

void ComparePage::show_lined_up(Comparison comparison, NamedTable table, NamedTable texts) {
    table_->filter().require({});
    rows_->replace({});
    comparison_ = std::move(comparison);
    for (QPushButton* state : state_buttons_) state->setChecked(false);
    rows_->replace(std::move(table));
    show_usual_columns(false);
    prediction_->setText(comparison_.calibration ? file_name(calibration_) : qt(kWeightErrorCaveat));
    text_rows_->replace(std::move(texts));
    texts_->fit_columns("candidate");
    show_results(true);
    if (!comparison_.alignment) session_.watch(this, {});
    else
        session_.watch(this, {comparison_.reference, comparison_.candidate},
                       [this] { set_files(Source(sources_[0]), Source(sources_[1])); });
}

void ComparePage::show_results(bool settled) {
    redraw_.stop();
    rows_->announce(settled);
    verdict_->set_text(comparison_.alignment ? shown(comparison_.verdict()) : QString());
    for (std::size_t state = 0; state < kPairStateCount; ++state) {
        const std::size_t count = comparison_.count(static_cast<PairState>(state));
        state_buttons_[state]->setText(QString("%1  %2").arg(kStateTitles[state]).arg(count));
        state_buttons_[state]->setVisible(count > 0 || state_buttons_[state]->isChecked());
    }
    std::vector<LayerError> errors;
    for (std::size_t i = 0; i < comparison_.results.size(); ++i) {
        const auto& sums = comparison_.results[i].sums;
        const LayerPair& pair = comparison_.alignment->pairs[i];
        if (!sums || sums->error_squares == 0) continue;
        if (!comparison_.calibration) errors.push_back({pair.name, sums->rel_l2(), usual_error(pair)});
        else if (const auto harm = harm_of(pair, comparison_.results[i], *comparison_.calibration))
            errors.push_back({pair.name, *harm});
    }
    overview_->set_layers(std::move(errors));
    show_current_pair();
}

void ComparePage::filter_by_state() {
    std::array<bool, kPairStateCount> wanted{};
    std::ranges::transform(state_buttons_, wanted.begin(), &QPushButton::isChecked);
    if (std::ranges::count(wanted, true) == 0) wanted.fill(true);
    table_->filter().require(
        [this, wanted](std::size_t row) { return wanted[static_cast<std::size_t>(comparison_.results[row].state)]; });
}

void ComparePage::step_to_difference(int direction) {
    const auto& rows = table_->model().visible_rows();
    const auto count = std::ssize(rows);
    const auto current = std::ranges::find(rows, rows_->find(session_.selection().current()).value_or(SIZE_MAX));
    const auto from = current != rows.end() || direction < 0 ? current - rows.begin() : -1;
    for (std::ptrdiff_t step = 1; step <= count; ++step) {
        const std::size_t row = rows[(from + (direction * step) + count) % count];
        if (comparison_.results[row].state <= PairState::Identical) continue;
        session_.selection().select_only(rows_->name(row));
        return;
    }
}

void ComparePage::show_current_pair() {
    const auto row = rows_->find(session_.selection().current());
    const LayerPair* pair = row ? &comparison_.alignment->pairs[*row] : nullptr;
    title_->set_text(pair != nullptr ? shown(pair->name) : "No layer selected");
    note_->setText(row ? shown(pair_summary(*pair, comparison_.results[*row])) : QString());
    if (pair != nullptr && pair == pair_.get()) return;
    const QString obstacle = pair != nullptr ? why_no_maps(*pair) : "Select a layer to see where it differs.";
    pair_ = obstacle.isEmpty() ? shared_pair(comparison_, *pair) : nullptr;
    heat_->set_pair(pair_, obstacle);
    counting_.cancel();
    values_->show_nothing(pair_ ? "Reading…" : obstacle);
    errors_->show_nothing({});
    show_histograms();
}

void ComparePage::show_histograms() {
    if (!pair_ || !values_->isVisible() || !values_->series().empty()) return;
    counting_.start(
        {}, [pair = pair_](const JobContext& context) { return pair_histograms(*pair, context); },
        [this](const PairHistograms& counted) {
            values_->show_histograms({{"Reference", counted.reference}, {"Candidate", counted.candidate}}, "Value");
            errors_->show_histograms({{{}, counted.difference}}, "Candidate less reference");
        });
}

void ComparePage::export_html() {
    if (!comparison_.alignment) {
        emit session_.noticed({Tone::Info, kChooseFiles});
        return;
    }
    const auto save = [this, comparison = shared_for_window(comparison_)](const SaveTarget& target) {
        session_.save(target, [comparison](const JobContext&) { return comparison_html(*comparison); });
    };
    Dialogs(session_, this).ask_target("Export the comparison", "comparison.html", {"Web page (*.html)"}, save);
}

}  // namespace ql::ui
