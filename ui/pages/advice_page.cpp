#include "ui/pages/advice_page.h"

#include "core/report/advice_report.h"
#include "ui/panels/machine_bar.h"
#include "ui/panels/source_bar.h"
#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <QScopedValueRollback>

namespace ql::ui {

AdvicePage::AdvicePage(Session& session)
    : session_(session),
      advisor_(session),
      machine_(new MachineBar(session)),
      rows_(new Rows(this)),
      table_(new TableView("Options", *rows_, {.tone = std::bind_front(&AdvicePage::tone_of, this)})),
      card_(new Card(Tone::Info)),
      proposal_(named(elided_heading(1.35), "Proposal")),
      reasons_(new TextBox("Reasons", 2)),
      destination_(named(new ElidedLabel, "Advised output")),
      adjust_(button("&Adjust…", this, [this] { adjust(); })),
      convert_(button("&Convert", this, [this] { convert(); })),
      notes_((new TextBox("Advice notes", 3))->quiet()) {
    explained(adjust_, "Take this choice to the Layers page, to change its name, its folder or any layer");
    table_->make_roomy();
    convert_->setDefault(true);
    convert_->setMinimumSize(130, 40);
    destination_->setForegroundRole(QPalette::PlaceholderText);
    QBoxLayout* words = column({proposal_, reasons_, destination_});
    words->setSpacing(1);
    card_->setLayout(row({{words, 1}, adjust_, convert_}));
    card_->layout()->setContentsMargins(14, 6, 10, 6);
    setLayout(column({row({machine_, {}, new SourceBar(session)}), card_, {table_, 1}, notes_}, 6));

    connect(&advisor_, &Advisor::changed, this, &AdvicePage::draw);
    connect(&session, &Session::opening_changed, this, &AdvicePage::draw_choice);
    connect(&session, &Session::machine_changed, this, [this] { picked_.clear(); });
    connect(&session, &Session::checkpoint_changed, this, [this] {
        picked_.clear();
        rows_->replace({});
        if (isVisible()) advisor_.start();
    });
    connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& index) {
        if (drawing_ || !index.isValid()) return;
        picked_ = table_->table_model().name_at(index);
        draw_choice();
    });
    draw();
}

void AdvicePage::take_focus() {
    if (session_.machine().card) table_->setFocus();
    else machine_->setFocus();
}

void AdvicePage::showEvent(QShowEvent* /*event*/) {
    advisor_.start();
    draw();
}

std::optional<std::size_t> AdvicePage::chosen() const {
    if (advisor_.answer() == nullptr) return std::nullopt;
    const std::optional<std::size_t> picked = rows_->find(picked_);
    return picked ? picked : advisor_.answer()->advice.recommended;
}

std::optional<Tone> AdvicePage::tone_of(std::size_t row, std::string_view key) const {
    const Advisor::Answer* answer = advisor_.answer();
    if (answer == nullptr || row >= answer->advice.options.size()) return std::nullopt;
    const AdviceOption& option = answer->advice.options[row];
    if (key == "recommended" || (key == "support" && option.support == Support::Native)) return Tone::Good;
    if (key == "fit" && option.fit == MemoryFit::Tight) return Tone::Warning;
    const bool is_obstacle = (key == "fit" && option.fit == MemoryFit::Offloads) ||
                             (key == "support" && option.support == Support::MayFail) ||
                             (key == "needs" && option.needs_update);
    return is_obstacle ? std::optional(Tone::Error) : std::nullopt;
}

void AdvicePage::draw() {
    if (const Advisor::Answer* answer = advisor_.answer()) {
        draw_table(*answer);
        draw_notes(*answer);
    } else if (rows_->size() == 0) {
        notes_->set_text({});
    }
    draw_choice();
}

void AdvicePage::draw_table(const Advisor::Answer& answer) {
    const QScopedValueRollback guard(drawing_, true);
    rows_->replace(NamedTable(answer.table));
    table_->fit_columns("summary");
    if (const auto row = chosen()) table_->setCurrentIndex(table_->table_model().index_of(*row));
}

void AdvicePage::draw_notes(const Advisor::Answer& answer) {
    QStringList notes;
    for (const std::string& note : answer.notes) notes << shown(note);
    if (const ConvertRequest& draft = session_.draft().request(); has_own_choices(draft.input))
        notes.prepend("Convert here leaves out your choices on the Layers page. To keep them, go on with Adjust.");
    if (!answer.surveyed->outlines.empty()) notes << qt(kEstimateCaveat);
    notes_->set_text(notes.join(' '));
}

void AdvicePage::draw_choice() {
    const Advisor::Answer* answer = advisor_.answer();
    const std::optional<std::size_t> row = chosen();
    const AdviceOption* option = row ? &answer->advice.options[*row] : nullptr;
    const bool can_make = option != nullptr && !option->is_the_file_itself() && !session_.opening();
    for (QPushButton* action : {adjust_, convert_}) action->setEnabled(can_make && !advisor_.failure());
    destination_->set_text(can_make ? "Saves " + file_name(option->destination) + " beside the source" : QString());
    if (can_make) destination_->setToolTip(tooltip(shown(to_text(option->destination))));

    const auto say = [this](Tone tone, const QString& title, const QString& text) {
        card_->set_tone(tone);
        proposal_->set_text(title);
        reasons_->set_text(text);
    };
    if (!session_.checkpoint()) {
        say(Tone::Info, "What should I make of my model?", "Open a checkpoint with Ctrl+O, or drop one here.");
    } else if (advisor_.failure()) {
        say(Tone::Error, "This file cannot be converted", shown(advisor_.failure()->what()));
    } else if (answer == nullptr) {
        say(Tone::Info, "Working out the sizes…", {});
    } else if (option == nullptr) {
        say(Tone::Info, "Which card will run it?",
            "Name your card above, and Quantlens recommends a format. It asks only once.");
    } else {
        Tone tone = row == answer->advice.recommended ? Tone::Good : Tone::Info;
        if (!option->is_usable() || !option->fault.empty()) tone = Tone::Warning;
        say(tone, qt(proposal_text(*option)), shown(option_reasons(answer->advice, *row)));
    }
}

void AdvicePage::convert() {
    const std::optional<std::size_t> row = chosen();
    if (!row || !convert_->isEnabled()) return;
    const Advisor::Answer& answer = *advisor_.answer();
    const AdviceOption& option = answer.advice.options[*row];
    ConvertRequest request = request_for(session_.source(), *answer.surveyed, option);
    request.destination = option.destination;
    Dialogs(session_, this)
        .confirm_order(
            {.request = request, .plan_digest = option.digest, .source_bytes = session_.draft().source_bytes()});
}

void AdvicePage::adjust() {
    const Advisor::Answer& answer = *advisor_.answer();
    const AdviceOption& option = answer.advice.options[chosen().value()];
    session_.draft().set(with_option(session_.draft().request(), *answer.surveyed, option), "advised format");
    emit session_.draft_requested();
}

}  // namespace ql::ui
