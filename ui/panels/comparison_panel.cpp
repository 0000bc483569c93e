#include "ui/panels/comparison_panel.h"

#include "core/report/documents.h"
#include "core/report/prediction.h"
#include "ui/text.h"

#include <algorithm>

namespace ql::ui {
namespace {

constexpr std::array<const char*, kPairStateCount> kStateTitles{"Pending",     "Identical", "Differ",
                                                                "Other shape", "Missing",   "Extra"};

constexpr std::size_t kMostRowsToCatchUp = 2000;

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

/// With a calibration, the harm.
std::vector<LayerError> errors_of(const Comparison& comparison) {
    std::vector<LayerError> errors;
    for (std::size_t i = 0; i < comparison.results.size(); ++i) {
        const auto& sums = comparison.results[i].sums;
        const LayerPair& pair = comparison.alignment->pairs[i];
        if (!sums || sums->error_squares == 0) continue;
        if (!comparison.calibration) errors.push_back({pair.name, sums->rel_l2(), usual_error(pair)});
        else if (const auto harm = harm_of(pair, comparison.results[i], *comparison.calibration))
            errors.push_back({pair.name, *harm});
    }
    return errors;
}

QString why_no_maps(const LayerPair& pair) {
    if (pair.reference.empty() || pair.candidate.empty()) return "This layer is in only one of the files.";
    if (!pair.reference.readable() || !pair.candidate.readable()) return "One of the two layers cannot be decoded.";
    if (pair.reference.shape() != pair.candidate.shape() || pair.reference.rows() != pair.candidate.rows())
        return "The two layers have different shapes.";
    return pair.reference.rows() == 0 ? "This tensor is empty." : QString();
}

}  // namespace

ComparisonPanel::ComparisonPanel(Session& session)
    : session_(session),
      verdict_(named(new ElidedLabel, "Verdict")),
      prediction_(named(new ElidedLabel, "Comparison's prediction")),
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
    prediction_->setForegroundRole(QPalette::PlaceholderText);
    for (const int direction : {-1, 1}) {
        QPushButton* step =
            button(direction < 0 ? "&Previous" : "&Next", this, [this, direction] { step_to_difference(direction); });
        step->setAutoRepeat(true);
        table_->tools().addWidget(step);
    }
    QWidget* list = panel(column({make_state_buttons(), {table_, 1}}));
    QSplitter* left = splitter("Compare rows", Qt::Vertical, {{list, 390}, {overview_, 150}});
    setLayout(column({row({{verdict_, 3}, {prediction_, 2}}),
                      {splitter("Compare columns", Qt::Horizontal, {{left, 720}, {make_details(), 620}}), 1}},
                     4));

    for (const BackgroundJob* job : {&tabulating_, &counting_}) session.report_failures(*job);
    redraw_.setSingleShot(true);
    connect(&redraw_, &QTimer::timeout, this, &ComparisonPanel::show_results);
    connect(&session.selection(), &LayerSelection::current_changed, this, &ComparisonPanel::show_current_pair);
    connect(tabs_, &QTabWidget::currentChanged, this, &ComparisonPanel::show_histograms);
    show_tables({});
}

QBoxLayout* ComparisonPanel::make_state_buttons() {
    QBoxLayout* line = row({});
    for (std::size_t state = 0; state < kPairStateCount; ++state) {
        state_buttons_[state] = button(kStateTitles[state], this, [this] { filter_by_state(); });
        state_buttons_[state]->setCheckable(true);
        state_buttons_[state]->setToolTip("Show only these layers");
        state_buttons_[state]->setMinimumWidth(
            fontMetrics().horizontalAdvance(kStateTitles[state] + QString("  00000")) + 14);
    }
    // Pending comes last, since it goes away while the others are in use.
    for (std::size_t state = 1; state <= kPairStateCount; ++state)
        line->addWidget(state_buttons_[state % kPairStateCount]);
    line->addStretch();
    return line;
}

QWidget* ComparisonPanel::make_details() {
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

void ComparisonPanel::showEvent(QShowEvent* /*event*/) { show_histograms(); }

void ComparisonPanel::show_comparison(std::shared_ptr<const Comparison> comparison, const QString& empty_text) {
    table_->set_empty_text(empty_text);
    if (comparison == comparison_) {
        // Not in the same turn as whatever else has changed with the grades.
        redraw_.start(20);
        return;
    }

    tabulating_.cancel();
    table_->filter().require({});
    rows_->replace({});
    unshown_.clear();
    for (QPushButton* state : state_buttons_) state->setChecked(false);
    comparison_ = std::move(comparison);
    show_tables({});
    if (comparison_) tabulate();
}

void ComparisonPanel::tabulate() {
    unshown_.clear();
    tabulating_.start(
        {},
        [as_now = shared_for_window(Comparison(*comparison_))](const JobContext&) {
            return Tables{NamedTable(comparison_table(*as_now)), NamedTable(text_difference_table(*as_now))};
        },
        [this](Tables tables) {
            // Catching up with a quick job would stall the window, and such a job is soon over.
            if (unshown_.size() > kMostRowsToCatchUp) tabulate();
            else show_tables(std::move(tables));
        });
}

void ComparisonPanel::update_row(std::size_t pair) {
    rows_->edit(pair) =
        comparison_row(comparison_->alignment->pairs[pair], comparison_->results[pair], comparison_->calibration);
}

void ComparisonPanel::show_result(std::size_t pair) {
    if (rows_->size() > 0) update_row(pair);
    else unshown_.push_back(pair);
    if (!redraw_.isActive()) redraw_.start(200);
}

void ComparisonPanel::show_layer(const std::string& name) {
    for (QPushButton* state : state_buttons_) state->setChecked(false);
    table_->filter().require({});
    table_->clear_filter();
    session_.selection().select_only(name);
    table_->view().setFocus();
}

void ComparisonPanel::show_tables(Tables tables) {
    rows_->replace(std::move(tables.layers));
    for (const std::size_t pair : std::exchange(unshown_, {})) update_row(pair);
    text_rows_->replace(std::move(tables.texts));
    texts_->fit_columns("candidate");
    is_outcome_shown_ = false;
    if (rows_->size() > 0) show_usual_columns(false);
    prediction_->set_text(comparison_ && !comparison_->calibration ? qt(kWeightErrorCaveat) : QString());
    show_results();
}

void ComparisonPanel::show_usual_columns(bool same_formats) {
    TableView& view = table_->view();
    if (comparison_->calibration)
        view.show_columns({"name", "state", "candidate_format", "rel_l2", "output_rel_l2", "harm"});
    else if (same_formats) view.show_columns({"name", "state", "rel_l2", "cosine", "codes_equal", "scales_equal"});
    else view.show_columns({"name", "state", "reference_format", "candidate_format", "rel_l2", "cosine"});
    view.fit_columns();
}

void ComparisonPanel::show_results() {
    redraw_.stop();
    // Until its rows have been made, a comparison is shown as none.
    static const Comparison none;
    const bool has_rows = rows_->size() > 0;
    const Comparison& comparison = has_rows ? *comparison_ : none;
    const bool is_finished = has_rows && comparison.count(PairState::Pending) == 0;
    rows_->announce(is_finished);
    if (is_finished && !std::exchange(is_outcome_shown_, true)) show_outcome();

    verdict_->set_text(has_rows ? shown(comparison.verdict()) : QString());
    for (std::size_t state = 0; state < kPairStateCount; ++state) {
        const auto kind = static_cast<PairState>(state);
        const std::size_t count = comparison.count(kind);
        const bool is_permanent = kind == PairState::Identical || kind == PairState::Differs;
        state_buttons_[state]->setText(QString("%1  %2").arg(kStateTitles[state]).arg(count));
        state_buttons_[state]->setVisible(is_permanent || count > 0 || state_buttons_[state]->isChecked());
    }
    overview_->set_layers(errors_of(comparison));
    show_current_pair();
}

void ComparisonPanel::show_outcome() {
    filter_by_state();
    show_usual_columns(total_agreement(*comparison_).second.total > 0);
    if (const auto prediction = prediction_of(*comparison_)) {
        prediction_->set_text(qt(prediction_text(*prediction)));
        table_->view().sort_largest_first("harm");
    }
}

void ComparisonPanel::filter_by_state() {
    std::array<bool, kPairStateCount> wanted{};
    std::ranges::transform(state_buttons_, wanted.begin(), &QPushButton::isChecked);
    if (rows_->size() == 0) return;
    if (std::ranges::count(wanted, true) == 0) wanted.fill(true);
    table_->filter().require(
        [this, wanted](std::size_t row) { return wanted[static_cast<std::size_t>(comparison_->results[row].state)]; });
}

void ComparisonPanel::step_to_difference(int direction) {
    const auto& rows = table_->model().visible_rows();
    const auto count = std::ssize(rows);
    const auto current = std::ranges::find(rows, rows_->find(session_.selection().current()).value_or(SIZE_MAX));
    const auto from = current != rows.end() || direction < 0 ? current - rows.begin() : -1;
    for (std::ptrdiff_t step = 1; step <= count; ++step) {
        const std::size_t row = rows[(from + (direction * step) + count) % count];
        if (comparison_->results[row].state <= PairState::Identical) continue;
        session_.selection().select_only(rows_->name(row));
        return;
    }
}

void ComparisonPanel::show_current_pair() {
    const auto row = rows_->find(session_.selection().current());
    const LayerPair* pair = row ? &comparison_->alignment->pairs[*row] : nullptr;
    title_->set_text(pair != nullptr ? shown(pair->name) : "No layer selected");
    note_->setText(row ? shown(pair_summary(*pair, comparison_->results[*row])) : QString());
    if (pair != nullptr && pair == pair_.get()) return;
    const QString obstacle = pair != nullptr ? why_no_maps(*pair) : "Select a layer to see where it differs.";
    pair_ = obstacle.isEmpty() ? shared_pair(*comparison_, *pair) : nullptr;
    heat_->set_pair(pair_, obstacle);
    counting_.cancel();
    values_->show_nothing(pair_ ? "Reading…" : obstacle);
    errors_->show_nothing({});
    show_histograms();
}

void ComparisonPanel::show_histograms() {
    if (!pair_ || !values_->isVisible() || !values_->series().empty()) return;
    counting_.start(
        {}, [pair = pair_](const JobContext& context) { return pair_histograms(*pair, context); },
        [this](const PairHistograms& counted) {
            values_->show_histograms({{"Original", counted.reference}, {"This file", counted.candidate}}, "Value");
            errors_->show_histograms({{{}, counted.difference}}, "This file less the original");
        });
}

}  // namespace ql::ui
