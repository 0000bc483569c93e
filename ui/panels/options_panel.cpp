#include "ui/panels/options_panel.h"

#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <QFormLayout>

namespace ql::ui {
namespace {

constexpr auto kLikeText = "Take choices from a file…";

void use_recipe(ConvertRequest& request, const std::string& name) {
    Selection& selection = request.input.selection;
    selection.recipe = name;
    if (!names_recipe_file(name)) return;

    // A saved recipe brings its format, its scales and its fitted mix along.
    selection.format = nullptr;
    selection.scales.reset();
    request.goal = {};
}

bool has_implied_scales(const PlanRequest& input) {
    return names_recipe_file(input.selection.recipe) || !input.calibration.empty();
}

void show_patterns(QLineEdit* edit, const std::vector<std::string>& patterns) {
    // Setting the same text would move the cursor.
    const QString text = qt(join(patterns, "|"));
    if (edit->text() != text) edit->setText(text);
}

}  // namespace

OptionsPanel::OptionsPanel(Session& session)
    : session_(session),
      draft_(session.draft()),
      recipe_(combo_box("Recipe")),
      scales_(combo_box("Scales")),
      group_(combo_box("Rotation group")),
      markers_(combo_box("Markers")),
      cast_kept_(combo_box("Kept floats")),
      include_(named(new QLineEdit, "Include")),
      exclude_(named(new QLineEdit, "Exclude")),
      attention_(named(new QCheckBox("Int8 attention"), "Int8 attention")),
      requantize_(named(new QCheckBox("Allow quantizing twice"), "Requantize")),
      like_button_(button(kLikeText, this, [this] { choose_reference(); })) {
    auto* form = new QFormLayout(this);
    form->setContentsMargins(0, 0, 4, 0);
    const auto add = [form](const QString& label, QWidget* control, const QString& meaning) {
        form->addRow(label, explained(control, meaning));
        explained(form->labelForField(control), meaning);
    };
    add("&Recipe", recipe_, "The rules that choose which layers are quantized. Automatic goes by the model's family.");
    add("Also ta&ke", include_, "Also quantize the layers whose names match this pattern, such as mlp|attn");
    add("Leave o&ut", exclude_, "Keep the layers whose names match this pattern as they are");
    add("Scal&ing", scales_,
        "How the factors that turn stored codes into weights are chosen. Standard reproduces the published files, and "
        "search finds less error in the same bytes.");
    add("Rotatio&n", group_, "How many columns are mixed together before rounding, which evens out outliers");
    add("Markers", markers_,
        "Where the file tells ComfyUI each layer's format: in small tensors, in the header, or in both");
    add("The rest", cast_kept_, "The type for the floats that are not quantized, such as fp16 for a card without BF16");
    explained(attention_, "Let ComfyUI compute attention in 8 bits too, in the models whose recipe allows it");
    explained(requantize_, "Allow layers that are quantized already to be quantized again. The two errors add up.");
    form->addRow(attention_);
    form->addRow(requantize_);
    form->addRow(like_button_);

    fill_controls();
    bind_controls();
    connect(&draft_, &ConversionDraft::request_changed, this, &OptionsPanel::draw);
    connect(&draft_, &ConversionDraft::plan_changed, this, &OptionsPanel::draw);
    draw();
}

void OptionsPanel::fill_controls() {
    recipe_->addItem("Automatic", kAutomaticRecipe);
    for (const Recipe& recipe : builtin_recipes()) recipe_->addItem(qt(recipe.title), qt(recipe.name));
    add_values(scales_, {"standard", "mseclip", "search"});
    group_->addItem("Automatic");
    add_values(group_, {"256", "64", "16", "4"});
    markers_->addItem("Automatic");
    add_values(markers_, {"tensors", "header", "both"});
    cast_kept_->addItem("Automatic");
    add_values(cast_kept_, {"bf16", "fp16", "fp32"});
    for (QLineEdit* edit : {include_, exclude_}) {
        edit->setPlaceholderText("Regular expression");
        edit->setClearButtonEnabled(true);
    }
    scales_->setPlaceholderText("As the recipe says");
}

void OptionsPanel::bind_controls() {
    bind(recipe_, "recipe", use_recipe);
    bind(scales_, "scales", [](ConvertRequest& request, const std::string& name) {
        Selection& selection = request.input.selection;
        selection.scales = scale_mode_named(name);
        // Only a recipe's file and a calibration ask for others, so elsewhere the standard ones go without saying.
        if (selection.scales == ScaleMode::Standard && !has_implied_scales(request.input)) selection.scales.reset();
    });
    bind(group_, "group", [](ConvertRequest& request, const std::string& size) {
        request.input.selection.group_size = qt(size).toUInt();
    });
    bind(markers_, "markers", [](ConvertRequest& request, const std::string& name) {
        request.input.selection.markers.reset();
        if (!name.empty()) request.input.selection.markers = marker_place_named(name);
    });
    bind(cast_kept_, "cast", [](ConvertRequest& request, const std::string& name) {
        request.input.selection.cast_kept = find_format(name);
    });
    bind(include_, "include pattern", &Selection::include, ConversionDraft::Gesture::TypingInclude);
    bind(exclude_, "exclude pattern", &Selection::exclude, ConversionDraft::Gesture::TypingExclude);
    bind(attention_, "int8 attention", &Selection::int8_attention);
    bind(requantize_, "requantizing", &Selection::requantize);
}

void OptionsPanel::bind(QComboBox* box, const QString& what,
                        std::function<void(ConvertRequest&, const std::string&)> change) {
    connect(box, &QComboBox::activated, this, [this, box, what, change = std::move(change)] {
        draft_.edit(what, [&](ConvertRequest& request) { change(request, chosen_value(box)); });
    });
}

void OptionsPanel::bind(QCheckBox* box, const QString& what, bool Selection::* option) {
    connect(box, &QCheckBox::clicked, this, [this, what, option](bool ticked) {
        draft_.edit(what, [&](ConvertRequest& request) { request.input.selection.*option = ticked; });
    });
}

void OptionsPanel::bind(QLineEdit* edit, const QString& what, std::vector<std::string> Selection::* patterns,
                        ConversionDraft::Gesture gesture) {
    connect(edit, &QLineEdit::textEdited, this, [this, what, patterns, gesture](const QString& text) {
        std::vector<std::string> typed;
        if (!text.isEmpty()) typed.push_back(text.toStdString());
        draft_.edit(what, [&](ConvertRequest& request) { request.input.selection.*patterns = typed; }, gesture);
    });
}

void OptionsPanel::draw() {
    const PlanRequest& input = draft_.request().input;
    const Selection& selection = input.selection;
    choose_value(recipe_, selection.recipe, file_name(to_path(selection.recipe)));
    choose_value(group_, selection.group_size == 0 ? "" : std::to_string(selection.group_size));
    choose_value(markers_, selection.markers ? marker_place_name(*selection.markers) : "");
    choose_value(cast_kept_, selection.cast_kept != nullptr ? selection.cast_kept->name : "");
    show_patterns(include_, selection.include);
    show_patterns(exclude_, selection.exclude);
    attention_->setChecked(selection.int8_attention);
    requantize_->setChecked(selection.requantize);
    like_button_->setText(input.like.empty() ? kLikeText : "Stop following that file");
    explained(like_button_, input.like.empty() ? "Give each layer the format that it has in a quantized file"
                                               : shown(to_text(input.like.path)));
    draw_scales();

    // What follows from the plan stays as it was until there is a new one, rather than flicker.
    if (const auto* planned = draft_.planned()) {
        const bool adds_tensors = !planned->plan->recipe.extra_tensors.empty() && !planned->plan->is_gguf();
        attention_->setEnabled(adds_tensors || !selection.int8_attention);
    }
}

/// Where the request leaves the scales to the recipe, the box shows what the plan made of that.
void OptionsPanel::draw_scales() {
    const ConvertRequest& request = draft_.request();
    const Selection& selection = request.input.selection;
    const ConversionDraft::Planned* planned = draft_.planned();
    if (planned != nullptr) choose_value(scales_, scale_mode_name(planned->plan->recipe.scales));
    else if (selection.scales || !has_implied_scales(request.input))
        choose_value(scales_, scale_mode_name(selection.scales.value_or(ScaleMode::Standard)));
    else scales_->setCurrentIndex(-1);

    if (planned == nullptr) return;

    const Format* format = planned->plan->recipe.format;
    const bool mixed = !request.goal.empty();
    // An option that is set stays usable, since it may still bear on pinned layers.
    scales_->setEnabled(!format->dense() || selection.scales);
    cast_kept_->setEnabled(!format->dense() || format == &keep_format() || selection.cast_kept != nullptr);
    const bool is_gguf = planned->plan->is_gguf();
    group_->setEnabled(format->rotated || (mixed && !is_gguf) || selection.group_size != 0);
    markers_->setEnabled(!is_gguf || selection.markers);
}

std::size_t OptionsPanel::changed_count() const {
    const PlanRequest& input = draft_.request().input;
    const Selection& chosen = input.selection;
    const std::array changed{chosen.recipe != kAutomaticRecipe,
                             !chosen.include.empty(),
                             !chosen.exclude.empty(),
                             chosen.scales.has_value(),
                             chosen.group_size != 0,
                             chosen.markers.has_value(),
                             chosen.cast_kept != nullptr,
                             !chosen.int8_attention,
                             chosen.requantize,
                             !input.like.empty()};
    return static_cast<std::size_t>(std::ranges::count(changed, true));
}

void OptionsPanel::choose_recipe_file() {
    const auto path = Dialogs(session_, this).ask_json_file("Load a recipe");
    if (!path) return;
    draft_.edit("recipe", [&](ConvertRequest& request) { use_recipe(request, to_text(*path)); });
    // It may be the one in use, saved anew.
    draft_.reread_files();
}

void OptionsPanel::choose_reference() {
    std::optional<Source> like = Source();
    if (draft_.request().input.like.empty())
        like = Dialogs(session_, this).ask_checkpoint("Choose a quantized file to imitate");
    if (!like) return;
    draft_.edit("reference", [&](ConvertRequest& request) {
        request.input.like = *like;
        request.goal = {};
    });
}

}  // namespace ql::ui
