#include "ui/pages/compare_page.h"

#include "core/report/documents.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

#include <algorithm>

namespace ql::ui {
namespace {

constexpr auto kChooseFiles =
    "Choose the original, and add the files that were made from it. Or drop them all here together.";

}  // namespace

ComparePage::ComparePage(Session& session)
    : session_(session),
      list_(session),
      reference_name_(named(new ElidedLabel, "Reference file")),
      remove_(button("Remove", this, [this] { list_.remove(current_); })),
      swap_(button("S&wap", this, [this] { list_.swap_with_reference(current_); })),
      calibration_(named(button({}, this, [this] { choose_calibration(); }), "Compare with a calibration")),
      card_(new Card(Tone::Info)),
      candidate_name_(named(elided_heading(1), "Candidate file")),
      grade_(new TextBox("Grade", 2)),
      offers_(row({})),
      ranking_(new RankingPanel),
      layers_(new ComparisonPanel(session)),
      views_(named(new QTabWidget, "Compare views")) {
    views_->addTab(ranking_, "All files");
    views_->addTab(layers_, "Layer by layer");
    auto* progress = new JobBar(list_.job(), [this] { list_.stop(); });
    progress->setFixedWidth(480);
    views_->setCornerWidget(progress);
    candidate_name_->setFixedWidth(280);
    candidate_name_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Preferred);
    card_->setLayout(row({candidate_name_, {grade_, 1}, offers_}));
    card_->layout()->setContentsMargins(12, 3, 5, 3);
    setLayout(column({make_file_row(), card_, {views_, 1}}, 6));

    session.report_failures(ordering_);
    connect(&list_, &CandidateList::changed, this, &ComparePage::draw);
    connect(&session, &Session::machine_changed, this, &ComparePage::draw);
    connect(&list_, &CandidateList::pair_settled, this, [this](std::size_t place, std::size_t pair) {
        if (place == current_) layers_->show_result(pair);
    });
    connect(ranking_, &RankingPanel::chosen, this, [this](std::size_t place) {
        current_ = place;
        is_chosen_ = true;
        is_unopened_ = true;
        draw_current();
    });
    connect(ranking_, &RankingPanel::opened, this, &ComparePage::show_worst_layer);
    connect(ranking_, &RankingPanel::removal_asked, remove_, &QPushButton::click);
    connect(views_, &QTabWidget::currentChanged, this, [this] {
        if (views_->currentWidget() == layers_) is_chosen_ = true;
        select_worst_if_due();
    });
    // A layer that the user picks meanwhile stays.
    connect(&session.selection(), &LayerSelection::changed, this, [this] {
        if (layers_->isVisible()) is_unopened_ = false;
    });
    connect(&session.queue(), &ConversionQueue::ended, this, &ComparePage::add_repaired_copy);
    draw();
}

QBoxLayout* ComparePage::make_file_row() {
    QPushButton* reference = button("&Original…", this, [this] { choose_reference(); });
    QPushButton* add = button("&Add files…", this, [this] {
        add_candidates(Dialogs(session_, this).ask_checkpoints("Choose the files to judge"));
    });
    explained(reference, "The reference that the others are held against, at best the model before it was quantized");
    explained(remove_, "Take the selected file off the list. The file itself stays.");
    explained(swap_, "Make the selected file the original");
    calibration_->setMinimumWidth(fontMetrics().horizontalAdvance("Remove calibration") + 20);
    return row({reference,
                {reference_name_, 1},
                add,
                remove_,
                swap_,
                calibration_,
                explained(button("Export page…", this, [this] { export_html(); }),
                          "Save the selected file's comparison as a web page")});
}

const CandidateList::Entry* ComparePage::current() const {
    return current_ < list_.entries().size() ? &list_.entries()[current_] : nullptr;
}

void ComparePage::set_files(const Source& reference, const std::vector<Source>& candidates) {
    ordering_.cancel();
    is_reference_assumed_ = false;
    is_chosen_ = false;
    list_.set_files(reference, candidates);
    show_fitting_view();
}

void ComparePage::show_candidate(const Source& reference, const Source& candidate) {
    if (reference == list_.reference()) add_candidates({candidate});
    else set_files(reference, {candidate});
}

void ComparePage::set_unordered_files(const std::vector<Source>& files) {
    set_files({}, files);
    ordering_.start(
        {}, [files](const JobContext&) { return likeliest_reference(files); },
        [this, files](std::size_t place) {
            std::vector<Source> others = files;
            std::erase(others, files[place]);
            set_files(files[place], others);
        });
}

void ComparePage::add_candidates(const std::vector<Source>& candidates) {
    if (candidates.empty()) return;
    current_ = list_.add(candidates);
    is_chosen_ = candidates.size() == 1;
    draw();
    show_fitting_view();
}

/// A single file has nothing to be ranked against.
void ComparePage::show_fitting_view() {
    is_unopened_ = true;
    if (list_.entries().size() == 1 && !list_.reference().empty()) views_->setCurrentWidget(layers_);
    else views_->setCurrentWidget(ranking_);
}

bool ComparePage::takes_drop(std::size_t files, QPointF global_point) const {
    // Several files are likely to bring their own original, which the open model need not be.
    if (files > 1 && is_reference_assumed_ && list_.entries().empty()) return false;
    return !list_.reference().empty() && ranking_->isVisible() &&
           ranking_->rect().contains(ranking_->mapFromGlobal(global_point).toPoint());
}

void ComparePage::add_repaired_copy(const ConversionQueue::Entry& job) {
    const bool is_repair = std::holds_alternative<RepairRequest>(job.order.request);
    if (is_repair && job.state == ConversionQueue::State::Done &&
        std::ranges::count(list_.sources(), job.order.source()) > 0)
        add_candidates({{job.outline.destination}});
}

void ComparePage::choose_reference() {
    if (const auto chosen = Dialogs(session_, this).ask_checkpoint("Choose the original"))
        set_files(*chosen, list_.sources());
}

void ComparePage::choose_calibration() {
    const std::optional<Path> chosen = list_.calibration().empty() ? Dialogs(session_, this).ask_calibration() : Path();
    if (chosen) list_.set_calibration(*chosen);
}

void ComparePage::showEvent(QShowEvent* /*event*/) {
    const bool is_unused = list_.entries().empty() && (list_.reference().empty() || is_reference_assumed_);
    if (is_unused && session_.checkpoint()) {
        set_files(session_.source(), {});
        is_reference_assumed_ = true;
    }
    select_worst_if_due();
}

bool ComparePage::take_choice(const Remedy& remedy) {
    const auto with_choice = [&](const Source& source) {
        return to_text(source.path) == remedy.file ? source.with_choice(remedy) : source;
    };
    const Source reference = with_choice(list_.reference());
    std::vector<Source> candidates = list_.sources();
    std::ranges::transform(candidates, candidates.begin(), with_choice);
    if (reference == list_.reference() && candidates == list_.sources()) return false;
    set_files(reference, candidates);
    return true;
}

void ComparePage::step_to_difference(int direction) {
    views_->setCurrentWidget(layers_);
    layers_->step_to_difference(direction);
}

void ComparePage::show_worst_layer() {
    is_unopened_ = true;
    views_->setCurrentWidget(layers_);
    select_worst_if_due();
}

void ComparePage::select_worst_if_due() {
    const CandidateList::Entry* entry = current();
    if (!is_unopened_ || !layers_->isVisible() || entry == nullptr || entry->standing.worst_layer.empty()) return;
    is_unopened_ = false;
    layers_->show_layer(entry->standing.worst_layer);
}

void ComparePage::draw() {
    const Source& reference = list_.reference();
    reference_name_->set_text(reference.empty() ? "none chosen" : source_name(reference));
    reference_name_->setToolTip(tooltip(shown(to_text(reference.path))));
    calibration_->setText(list_.calibration().empty() ? "Calibration…" : "Remove calibration");
    explained(calibration_, list_.calibration().empty()
                                ? "Judge by a recording of what the layers are fed, rather than by the weights alone"
                                : shown(to_text(list_.calibration())));
    calibration_->setEnabled(!reference.empty());

    const std::size_t count = list_.entries().size();
    if (current_ >= count) current_ = std::max<std::size_t>(count, 1) - 1;
    const std::vector<Standing> standings = list_.standings();
    const std::optional<GraphicsCard>& card = session_.machine().card;
    if (!is_chosen_) current_ = best_of(standings, card).value_or(0);
    ranking_->show_standings(standings, count > 0 ? std::optional(current_) : std::nullopt, card);
    draw_current();
}

void ComparePage::draw_current() {
    const CandidateList::Entry* entry = current();
    for (QPushButton* action : {remove_, swap_}) action->setEnabled(entry != nullptr);
    clear_layout(offers_);
    card_->set_tone(Tone::Info);
    candidate_name_->set_text(entry != nullptr ? source_name(entry->source) : "No file to judge");

    QString state = "Comparing…";
    if (entry == nullptr || list_.reference().empty()) {
        state = kChooseFiles;
    } else if (entry->standing.failure) {
        state = "This file could not be read.";
    } else if (const std::optional<Error>& failure = list_.failure(); failure && !entry->standing.assessment) {
        state = failure->code() == ErrorCode::Cancelled ? "The comparison was cancelled." : shown(failure->what());
        if (failure->code() != ErrorCode::Cancelled) card_->set_tone(Tone::Error);
        add_buttons(offers_, session_.offers_for(failure->remedies()), this);
        offers_->addWidget(button("Compare again", this, [this] { list_.resume(); }));
    }
    grade_->set_text(state);
    if (entry != nullptr && entry->standing.assessment) draw_grade(*entry);
    layers_->show_comparison(entry != nullptr ? entry->comparison : nullptr, state);
    select_worst_if_due();
}

void ComparePage::draw_grade(const CandidateList::Entry& entry) {
    const Assessment& assessment = entry.standing.assessment.value();
    card_->set_tone(tone_of(assessment.grade));
    grade_->set_text(shown(grade_text(assessment)));

    Offers offers;
    if (entry.standing.failure) offers = session_.offers_for(entry.standing.failure->remedies());
    if (assessment.mending) {
        offers.push_back({"&Repair…", [this, entry, mending = *assessment.mending] {
                              Dialogs(session_, this).ask_repair(entry.source, *entry.comparison->candidate, mending);
                          }});
    }
    if (assessment.worst_pair) offers.push_back({"&Show the worst layer", [this] { show_worst_layer(); }});
    add_buttons(offers_, offers, this);
}

void ComparePage::export_html() {
    const CandidateList::Entry* entry = current();
    if (entry == nullptr || !entry->comparison) {
        emit session_.noticed({Tone::Info, kChooseFiles});
        return;
    }
    const auto save = [this, comparison = shared_for_window(Comparison(*entry->comparison))](const SaveTarget& target) {
        session_.save(target, [comparison](const JobContext&) { return comparison_html(*comparison); });
    };
    Dialogs(session_, this).ask_target("Export the comparison", "comparison.html", {"Web page (*.html)"}, save);
}

}  // namespace ql::ui
