#include "ui/panels/machine_bar.h"

#include "core/base/units.h"
#include "core/report/card_words.h"
#include "ui/text.h"
#include "ui/widgets/parts.h"

#include <QCompleter>

namespace ql::ui {

MachineBar::MachineBar(Session& session)
    : session_(session),
      card_(explained(combo_box("Card"),
                      "The graphics card that will run the model. Type part of its name, such as 3060.")),
      memory_(explained(named(new QLineEdit, "Card memory"),
                        "The card's own memory (VRAM). For a Mac, all of its memory.")),
      comfyui_(
          explained(named(new QLineEdit, "ComfyUI version"), "Such as 0.33. ComfyUI shows it under Settings, About.")) {
    const Generation* last = known_cards().front().generation;
    for (const GraphicsCard& card : known_cards()) {
        if (std::exchange(last, card.generation) != card.generation) card_->insertSeparator(card_->count());
        card_->addItem(qt(card.name));
    }
    card_->setEditable(true);
    card_->setInsertPolicy(QComboBox::NoInsert);
    card_->setMinimumContentsLength(18);
    card_->completer()->setFilterMode(Qt::MatchContains);
    card_->completer()->setCompletionMode(QCompleter::PopupCompletion);
    named(card_->lineEdit(), "Card name")->setPlaceholderText("Type or choose");
    comfyui_->setPlaceholderText("newest");
    for (QLineEdit* field : {memory_, comfyui_}) field->setFixedWidth(fontMetrics().horizontalAdvance("000.0 GB") + 20);
    setLayout(row({labelled("Your ca&rd", card_), labelled("&Memory", memory_), labelled("Comfy&UI", comfyui_)}));
    setFocusProxy(card_);
    layout()->setSpacing(14);

    connect(card_, &QComboBox::activated, this, &MachineBar::take_card);
    connect(card_->lineEdit(), &QLineEdit::editingFinished, this, &MachineBar::take_card);
    connect(memory_, &QLineEdit::editingFinished, this, [this] {
        if (!memory_->isModified()) return;
        edit([typed = memory_->text().trimmed().toStdString()](Machine& machine) {
            if (machine.card)
                machine.card->memory = typed.empty() ? card_named(machine.card->name).memory : parse_large_size(typed);
        });
    });
    connect(comfyui_, &QLineEdit::editingFinished, this, [this] {
        edit([typed = comfyui_->text().trimmed().toStdString()](Machine& machine) {
            machine.comfyui = comfyui_version_meant_by(typed);
        });
    });
    connect(&session, &Session::machine_changed, this, &MachineBar::draw);
    draw();
}

void MachineBar::take_card() {
    edit([typed = card_->currentText().trimmed().toStdString()](Machine& machine) {
        // The same card keeps the memory that the user gave it.
        if (!typed.empty() && (!machine.card || machine.card->name != typed)) machine.card = card_named(typed);
    });
}

void MachineBar::edit(const std::function<void(Machine&)>& change) {
    try {
        Machine machine = session_.machine();
        change(machine);
        session_.set_machine(machine);
    } catch (const Error& error) {
        emit session_.noticed({Tone::Info, shown(error.what())});
    }
    draw();
}

void MachineBar::draw() {
    const Machine& machine = session_.machine();
    const QString name = machine.card ? qt(machine.card->name) : QString();
    card_->setCurrentIndex(machine.card ? card_->findText(name) : -1);
    card_->setEditText(name);
    memory_->setEnabled(machine.card.has_value());
    memory_->setText(machine.card ? qt(memory_text(*machine.card)) : QString());
    comfyui_->setText(machine.comfyui ? qt(machine.comfyui->text()) : QString());
}

}  // namespace ql::ui
