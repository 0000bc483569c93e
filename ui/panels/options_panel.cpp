#include "ui/panels/options_panel.h"

#include "ui/panels/format_picker.h"
#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <QFormLayout>

namespace ql::ui {
namespace {

constexpr auto kLikeText = "Take choices from a file…";

std::vector<std::string> patterns_in(const QLineEdit* edit) {
    return edit->text().isEmpty() ? std::vector<std::string>() : std::vector{edit->text().toStdString()};
}

}  // namespace

OptionsPanel::OptionsPanel(Session& session)
    : session_(session),
      family_(named(plain_label({}, true), "Family")),
      recipe_(combo_box("Recipe")),
      format_(combo_box("Format")),
      format_hint_(named(hint(), "Format hint")),
      scales_(combo_box("Scales")),
      group_(combo_box("Rotation group")),
      markers_(combo_box("Markers")),
      cast_kept_(combo_box("Kept floats")),
      include_(named(new QLineEdit, "Include")),
      exclude_(named(new QLineEdit, "Exclude")),
      attention_(named(new QCheckBox("Int8 attention"), "Int8 attention")),
      requantize_(named(new QCheckBox("Requantize lossy layers"), "Requantize")),
      like_button_(button(kLikeText, this, [this] { choose_reference(); })) {
    recipe_->addItem("Automatic", kAutomaticRecipe);
    for (const Recipe& recipe : builtin_recipes()) recipe_->addItem(qt(recipe.title), qt(recipe.name));
    add_formats(format_, true);
    add_values(scales_, {"standard", "mseclip", "search"});
    scales_->setToolTip(
        "Standard reproduces the published files. Search finds scales with less error in the same bytes.");
    group_->addItem("Automatic");
    add_values(group_, {"256", "64", "16", "4"});
    markers_->addItem("Automatic");
    add_values(markers_, {"tensors", "header", "both"});
    cast_kept_->addItem("Automatic");
    add_values(cast_kept_, {"bf16", "fp16", "fp32"});
    cast_kept_->setToolTip("Cast the float tensors that the recipe keeps, such as to fp16 for a card without BF16");
    attention_->setChecked(true);
    attention_->setToolTip("Add the recipe's comfy_attention.config tensors, if it has any");
    for (QLineEdit* edit : {include_, exclude_}) {
        edit->setPlaceholderText("Regular expression");
        edit->setClearButtonEnabled(true);
        connect(edit, &QLineEdit::textChanged, this, &OptionsPanel::changed);
    }
    choose_value(format_, session_.settings().value("format").toString().toStdString());
    choose_value(scales_, session_.settings().value("scales").toString().toStdString());

    auto* form = new QFormLayout(this);
    form->setContentsMargins(0, 0, 4, 0);
    form->addRow("Family", family_);
    form->addRow("&Recipe", recipe_);
    form->addRow("F&ormat", format_);
    form->addRow(format_hint_);
    form->addRow("&Scales", scales_);
    form->addRow("&Group", group_);
    form->addRow("&Markers", markers_);
    form->addRow("&Kept", cast_kept_);
    form->addRow("&Include", include_);
    form->addRow("E&xclude", exclude_);
    form->addRow(attention_);
    form->addRow(requantize_);
    form->addRow(like_button_);

    for (QComboBox* box : {format_, scales_, group_, markers_, cast_kept_})
        connect(box, &QComboBox::currentIndexChanged, this, &OptionsPanel::changed);
    for (QCheckBox* box : {attention_, requantize_}) connect(box, &QCheckBox::toggled, this, &OptionsPanel::changed);
    connect(recipe_, &QComboBox::currentIndexChanged, this, &OptionsPanel::recipe_chosen);
    connect(this, &OptionsPanel::changed, this, &OptionsPanel::describe_format);
    session.report_failures(job_);
    describe_format();
}

Selection OptionsPanel::selection() const {
    Selection selection{.recipe = chosen_value(recipe_),
                        .format = chosen_format(format_),
                        .cast_kept = find_format(chosen_value(cast_kept_)),
                        .group_size = group_->currentData().toUInt(),
                        .include = patterns_in(include_),
                        .exclude = patterns_in(exclude_),

                        .int8_attention = attention_->isChecked(),
                        .requantize = requantize_->isChecked()};
    const bool from_file = names_recipe_file(selection.recipe);
    if (scales_->currentIndex() > 0 || from_file) selection.scales = scale_mode_named(chosen_value(scales_));
    if (markers_->currentIndex() > 0) selection.markers = marker_place_named(chosen_value(markers_));
    return selection;
}

void OptionsPanel::show_plan(const Plan& plan) {
    family_->setText(shown(plan.detected.title()));
    attention_->setEnabled(!plan.recipe.extra_tensors.empty() || !attention_->isChecked());
}

void OptionsPanel::apply_remedy(const Remedy& remedy) {
    if (remedy.kind == RemedyKind::Requantize) requantize_->setChecked(true);
    if (remedy.kind == RemedyKind::UseFormat) choose_value(format_, remedy.format);
    if (remedy.kind == RemedyKind::DropCast) cast_kept_->setCurrentIndex(0);
    if (remedy.kind == RemedyKind::StopFollowing) use_reference(nullptr);
    if (remedy.kind == RemedyKind::IncludeLayers) include_->setFocus();
}

void OptionsPanel::describe_format() {
    const Format& format = *chosen_format(format_);
    session_.settings().set("format", format_->currentData());
    session_.settings().set("scales", scales_->currentData());
    std::string text = fmt::format("{}.", format.summary);
    if (!format.dense()) {
        text +=
            fmt::format(" Usual error {:.1f}%.\nNative on {}.\nNeeds ComfyUI {}{}.", 100 * format.usual_error,
                        format.native_gpus, format.comfy.since == kUnreleased ? "as " : "", format.comfy.since.text());
    }
    format_hint_->setText(qt(text));
    scales_->setEnabled(!format.dense());
    cast_kept_->setEnabled(!format.dense());
    group_->setEnabled(format.rotated);
}

void OptionsPanel::choose_recipe_file() {
    const auto path = Dialogs(session_, this).ask_json_file("Load a recipe");
    if (!path) return;
    if (recipe_->findData(qt_path(*path)) < 0) recipe_->addItem(file_name(*path), qt_path(*path));
    const QSignalBlocker blocker(recipe_);
    recipe_->setCurrentIndex(recipe_->findData(qt_path(*path)));
    recipe_chosen();
}

/// A saved recipe brings its format and scales along.
void OptionsPanel::recipe_chosen() {
    const std::string name = chosen_value(recipe_);
    emit changed();
    if (!names_recipe_file(name)) return;
    job_.start(
        {}, [name](const JobContext&) { return load_recipe(name); },
        [this](const Recipe& recipe) {
            choose_value(format_, recipe.format->name);
            choose_value(scales_, scale_mode_name(recipe.scales));
        });
}

void OptionsPanel::choose_reference() {
    if (like_) {
        use_reference(nullptr);
    } else if (const auto path = Dialogs(session_, this).ask_checkpoint("Choose a quantized file to imitate")) {
        job_.start(
            {}, [path](const JobContext&) { return path->open(); },
            [this](CheckpointPtr opened) { use_reference(std::move(opened)); });
    }
}

void OptionsPanel::use_reference(CheckpointPtr reference) {
    like_ = std::move(reference);
    like_button_->setText(like_ ? "Stop following that file" : kLikeText);
    like_button_->setToolTip(like_ ? tooltip(shown(like_->name())) : QString());
    format_->setEnabled(!like_);
    if (like_) {
        const auto quantized = std::ranges::find_if(like_->layers(), [](const Layer& layer) {
            return layer.layout.quantized && layer.layout.format != nullptr;
        });
        if (quantized != like_->layers().end()) choose_value(format_, quantized->layout.name);
    }
    emit changed();
}

}  // namespace ql::ui
