#include "ui/panels/adapter_panel.h"

#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <algorithm>

namespace ql::ui {
namespace {

/// Takes a comma or a point for the decimal sign. Qt would drop the other one, and read 0,8 as 8.
class DecimalBox : public QDoubleSpinBox {
public:
    QValidator::State validate(QString& text, int& position) const override {
        text.replace(',', locale().decimalPoint()).replace('.', locale().decimalPoint());
        return QDoubleSpinBox::validate(text, position);
    }
};

QDoubleSpinBox* strength_box(const QString& name) {
    auto* box = named(new DecimalBox, name);
    box->setRange(-AdapterChoice::kMostStrength, AdapterChoice::kMostStrength);
    box->setSingleStep(0.05);
    return box;
}

void show_strength(QDoubleSpinBox* box, double strength) {
    // Setting the same number would rewrite what the user is typing.
    const QSignalBlocker silence(box);
    if (box->value() != strength) box->setValue(strength);
}

}  // namespace

AdapterPanel::AdapterPanel(Session& session)
    : session_(session), add_(button("Add &LoRA…", this, [this] { choose_files(); })), cards_(column({})) {
    QLabel* explanation = hint(
        "LoRAs are merged in this order, before the weights are rounded. You can drop them here. The column "
        "LoRA shows how much each layer changes.");
    setLayout(column({explanation, row({add_, {}}), {scrolling(panel(column({cards_, {}}))), 1}}, 6));
    connect(&session, &Session::opening_changed, this, &AdapterPanel::draw);
    connect(&session, &Session::checkpoint_changed, this, &AdapterPanel::draw);
    draw();
}

bool AdapterPanel::lies_under(QPointF global_point) const {
    return isVisible() && add_->isEnabled() && rect().contains(mapFromGlobal(global_point).toPoint());
}

void AdapterPanel::choose_files() {
    std::vector<Path> paths;
    for (const Source& chosen : Dialogs(session_, this).ask_checkpoints("Choose LoRAs to merge"))
        paths.push_back(chosen.path);
    add(paths);
}

void AdapterPanel::add(const std::vector<Path>& paths) {
    if (paths.empty()) return;
    edit([&](std::vector<AdapterChoice>& adapters) {
        for (const Path& path : paths) adapters.push_back({path});
    });
}

void AdapterPanel::edit(const std::function<void(std::vector<AdapterChoice>&)>& change) {
    session_.change_source([&](Source& source) { change(source.adapters); });
}

void AdapterPanel::add_entry(const Path& path) {
    const std::size_t place = entries_.size();
    const auto name = [&](const char* control) { return QString("%1 of LoRA %2").arg(control).arg(place + 1); };
    auto* card = new Card(Tone::Info);
    Entry entry{.path = path,
                .effect = named(hint(), name("Effect")),
                .strength = strength_box(name("Strength")),
                .encoder_strength = strength_box(name("Text encoder strength"))};
    entry.encoder_row = panel(row({plain_label("In text encoders"), entry.encoder_strength, {}}));

    connect(entry.strength, &QDoubleSpinBox::valueChanged, card,
            [this, place](double strength) { edit([&](auto& adapters) { adapters.at(place).strength = strength; }); });
    connect(entry.encoder_strength, &QDoubleSpinBox::valueChanged, card, [this, place](double strength) {
        edit([&](auto& adapters) { adapters.at(place).encoder_strength = strength; });
    });
    QPushButton* earlier = button("Move up", card, [this, place] {
        edit([&](auto& adapters) { std::swap(adapters.at(place - 1), adapters.at(place)); });
    });
    earlier->setEnabled(place > 0);
    QPushButton* remove = button("Remove", card, [this, place] {
        edit([&](auto& adapters) { adapters.erase(adapters.begin() + static_cast<std::ptrdiff_t>(place)); });
    });
    earlier->setObjectName(name("Move up"));
    remove->setObjectName(name("Remove"));

    auto* title = new ElidedLabel;
    title->set_text(file_name(path));
    card->setLayout(column(
        {title, entry.effect, row({plain_label("Strength"), entry.strength, {}, earlier, remove}), entry.encoder_row},
        10));
    cards_->addWidget(card);
    entries_.push_back(std::move(entry));
}

void AdapterPanel::draw() {
    add_->setEnabled(session_.checkpoint() != nullptr);
    const std::vector<AdapterChoice>& wanted = session_.wanted_source().adapters;
    // The cards stay while only strengths change, and with them the keyboard's focus.
    if (!std::ranges::equal(entries_, wanted, {}, &Entry::path, &AdapterChoice::path)) {
        for (const Entry& entry : entries_) {
            entry.strength->blockSignals(true);
            entry.encoder_strength->blockSignals(true);
        }
        clear_layout(cards_);
        entries_.clear();
        for (const AdapterChoice& adapter : wanted) add_entry(adapter.path);
    }

    const bool is_merged = wanted == session_.source().adapters;
    const bool has_encoders = session_.source_choices().parts_are_bundled && session_.source().part.empty();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        const Entry& entry = entries_[i];
        show_strength(entry.strength, wanted[i].strength);
        show_strength(entry.encoder_strength, wanted[i].encoder_strength.value_or(wanted[i].strength));
        entry.encoder_row->setVisible(has_encoders);
        if (!is_merged) entry.effect->setText("Reading…");
        else
            entry.effect->setText(
                qt("Changes " + counted(session_.checkpoint()->lineage().adapters.at(i).layers, "layer")));
    }
}

}  // namespace ql::ui
