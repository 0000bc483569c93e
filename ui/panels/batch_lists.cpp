#include "ui/panels/batch_lists.h"

#include "core/batch/presets.h"
#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <QMenu>

#include <algorithm>

namespace ql::ui {
namespace {

QListWidget* short_list(const QString& name) {
    auto* list = named(new QListWidget, name);
    list->setSelectionMode(QAbstractItemView::ExtendedSelection);
    list->setTextElideMode(Qt::ElideMiddle);
    list->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    list->setUniformItemSizes(true);
    list->setFixedHeight((5 * list->fontMetrics().height()) + 24);
    return list;
}

/// It is enabled while the list has a selection.
QPushButton* for_selection(QPushButton* control, QListWidget* list) {
    control->setEnabled(false);
    QObject::connect(list, &QListWidget::itemSelectionChanged, control,
                     [control, list] { control->setEnabled(list->selectionModel()->hasSelection()); });
    return control;
}

/// The Delete key does the same.
template <class Item>
QPushButton* remove_button(const QString& name, QListWidget* list, BatchDraft& draft,
                           std::vector<Item> Batch::* items) {
    const auto remove = [list, &draft, items] {
        std::vector<Item> kept;
        for (int row = 0; row < list->count(); ++row) {
            if (!list->item(row)->isSelected()) kept.push_back((draft.batch().*items)[row]);
        }
        draft.edit([&](Batch& batch) { batch.*items = kept; });
    };
    QAction* key = list->addAction("Remove", QKeySequence::Delete);
    key->setShortcutContext(Qt::WidgetShortcut);
    QObject::connect(key, &QAction::triggered, list, remove);
    return for_selection(named(button("Remove", list, remove), name), list);
}

}  // namespace

ModelList::ModelList(Session& session, BatchDraft& draft) : draft_(draft), list_(short_list("Batch models")) {
    QPushButton* browse = button("&Add models…", this, [this, &session] {
        add(Dialogs(session, this).ask_checkpoints("Add models to the batch"));
    });
    QPushButton* take_open = button("Add the &open one", this, [this, &session] {
        Source source = session.source();
        source.adapters.clear();
        add({source});
    });
    explained(take_open,
              "With its part and its names. Its LoRAs go with a variant that is taken from the Layers page.");
    take_open->setEnabled(false);
    connect(&session, &Session::checkpoint_changed, take_open,
            [take_open, &session] { take_open->setEnabled(session.checkpoint() != nullptr); });
    setLayout(
        column({heading("Models", 1), list_,
                row({browse, take_open, remove_button("Remove the models", list_, draft, &Batch::sources), {}})}));
    connect(&draft, &BatchDraft::changed, this, &ModelList::draw);
}

void ModelList::add(const std::vector<Source>& sources) {
    draft_.edit([&](Batch& batch) {
        for (const Source& source : sources) {
            if (std::ranges::count(batch.sources, source) == 0) batch.sources.push_back(source);
        }
    });
}

void ModelList::draw() {
    if (shown_ == draft_.batch().sources) return;
    shown_ = draft_.batch().sources;
    list_->clear();
    for (const Source& source : shown_)
        (new QListWidgetItem(source_name(source), list_))->setToolTip(tooltip(source_with_folder(source)));
}

VariantList::VariantList(Session& session, BatchDraft& draft)
    : session_(session), draft_(draft), list_(short_list("Batch variants")), menu_(new QMenu(this)) {
    QPushButton* add_one = named(new QPushButton("A&dd a variant"), "Add a variant");
    add_one->setMenu(menu_);
    menu_->setToolTipsVisible(true);
    fill_menu({});
    QPushButton* keep = for_selection(button("Save as &preset…", this, [this] { name_preset(); }), list_);
    QPushButton* rename = for_selection(button("Rename…", this, [this] { rename_selected(); }), list_);
    explained(keep, "Keep the selected variant under a name, for later batches and for the command line");
    setLayout(column(
        {heading("Variants", 1), list_,
         row({add_one, rename, keep, remove_button("Remove the variants", list_, draft, &Batch::variants), {}})}));
    session.report_failures(loading_);
    session.report_failures(saving_);
    connect(&draft, &BatchDraft::changed, this, &VariantList::draw);
}

void VariantList::showEvent(QShowEvent* /*event*/) { list_presets(); }

void VariantList::add(const BatchVariant& variant) {
    const std::size_t before = draft_.batch().variants.size();
    draft_.edit([&](Batch& batch) { add_variant(batch, variant); });
    if (draft_.batch().variants.size() == before)
        emit session_.noticed({Tone::Info, "The batch has a variant with these choices already."});
}

void VariantList::list_presets() {
    listing_.start(
        {}, [](const JobContext&) { return preset_names(); },
        [this](const std::vector<std::string>& names) { fill_menu(names); });
}

void VariantList::fill_menu(const std::vector<std::string>& presets) {
    menu_->clear();
    qDeleteAll(menu_->findChildren<QMenu*>());
    menu_->addAction("The choices on the Layers page", this, [this] { add(variant_of(session_.draft().request())); })
        ->setToolTip("Its format or its fit, with its pins, LoRAs and calibration");
    if (!presets.empty()) menu_->addSection("Presets");
    for (const std::string& name : presets) {
        menu_->addAction(shown(name).replace('&', "&&"), this, [this, name] {
            loading_.start(
                {}, [name](const JobContext&) { return load_preset(name); },
                [this](const BatchVariant& preset) { add(preset); });
        });
    }

    menu_->addSection("Formats");
    auto* gguf = new QMenu("GGUF", menu_);
    gguf->setToolTipsVisible(true);
    for (const Format* format : offered_formats()) {
        (format->is_gguf() ? gguf : menu_)
            ->addAction(qt(format->name), this, [this, format] { add(variant_of(with_format({}, *format))); })
            ->setToolTip(qt(format->summary));
    }
    menu_->addMenu(gguf);
}

std::optional<BatchVariant> VariantList::selected_with_new_name(const QString& question) {
    BatchVariant variant = shown_.at(list_->row(list_->selectedItems().front()));
    const std::optional<QString> name = Dialogs(session_, this).ask_text(question, qt(variant.name));
    if (!name || name->trimmed().isEmpty()) return std::nullopt;
    variant.name = name->trimmed().toStdString();
    return variant;
}

void VariantList::take_name(const BatchVariant& named_one) {
    draft_.edit([&](Batch& batch) {
        for (BatchVariant& variant : batch.variants) {
            if (variant.choices == named_one.choices) variant.name = named_one.name;
        }
    });
}

void VariantList::rename_selected() {
    if (const auto variant = selected_with_new_name("The variant's name, which goes into the outputs' names:"))
        take_name(*variant);
}

void VariantList::name_preset() {
    if (const auto preset = selected_with_new_name("The preset's name, which goes into the outputs' names:"))
        save(*preset, false);
}

void VariantList::save(const BatchVariant& preset, bool replace) {
    saving_.start(
        {},
        [preset, replace](const JobContext&) {
            if (!replace && os::state_of(preset_path(preset.name))) return false;
            save_preset(preset, replace);
            return true;
        },
        [this, preset](bool is_saved) {
            if (!is_saved) {
                const QString question = "There is a preset named " + shown(preset.name) + " already. Replace it?";
                if (Dialogs(session_, this).confirm(question, "Replace", "Keep it")) save(preset, true);
                return;
            }
            take_name(preset);
            emit session_.noticed({Tone::Good, "Saved the preset " + shown(preset.name)});
            list_presets();
        });
}

void VariantList::draw() {
    if (shown_ == draft_.batch().variants) return;
    shown_ = draft_.batch().variants;
    list_->clear();
    for (const BatchVariant& variant : shown_) {
        const std::string words = variant_text(variant);
        const bool is_told_by_name = replace_all(words, "-", "_") == variant.name;
        const QString text = shown(is_told_by_name ? variant.name : fmt::format("{}: {}", variant.name, words));
        (new QListWidgetItem(text, list_))->setToolTip(tooltip(text));
    }
}

}  // namespace ql::ui
