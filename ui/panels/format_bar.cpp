#include "ui/panels/format_bar.h"

#include "ui/panels/format_picker.h"
#include "ui/text.h"
#include "ui/widgets/parts.h"

#include <algorithm>

namespace ql::ui {
namespace {

std::string description_of(const Format& format) {
    if (format.dense() || format.gguf.mix) return fmt::format("{}.", format.summary);
    return fmt::format("{}. Usual error {:.1f}%.", format.summary, 100 * format.usual_error);
}

}  // namespace

FormatBar::FormatBar(ConversionDraft& draft)
    : draft_(draft), format_(combo_box("Format")), hint_((new TextBox("Format hint", 2))->quiet()) {
    explained(format_, "The way the weights will be stored. The Advice page says which suits your card.");
    add_formats(format_, [](const Format&) { return true; });
    setLayout(row({labelled("C&onvert to", format_), {hint_, 1}}));
    connect(format_, &QComboBox::activated, this, [this] {
        draft_.edit("format",
                    [&](ConvertRequest& request) { request = with_format(request, *chosen_format(format_)); });
    });
    connect(&draft, &ConversionDraft::request_changed, this, &FormatBar::draw);
    connect(&draft, &ConversionDraft::plan_changed, this, &FormatBar::draw);
    draw();
}

/// Where the request leaves the format to the recipe, the box shows what the plan made of that.
void FormatBar::draw() {
    const ConvertRequest& request = draft_.request();
    const Selection& selection = request.input.selection;
    const ConversionDraft::Planned* planned = draft_.planned();
    const bool mixed = !request.goal.empty();

    const Format* format = planned != nullptr ? planned->plan->recipe.format : selection.format;
    format_->setPlaceholderText(mixed ? "Fitted mix" : "As the recipe says");
    if (mixed || format == nullptr) format_->setCurrentIndex(-1);
    else choose_value(format_, format->name);
    format_->setEnabled(request.input.like.empty());

    // The hint stays as it was until there is a new plan, rather than flicker.
    if (planned == nullptr) {
        if (draft_.planning_failure() || request.input.source.empty()) hint_->set_text({});
        return;
    }
    std::vector<std::string> lines = planned->requirements;
    const std::vector<const Format*>& used = planned->plan->compatibility.formats;
    const bool unused = !used.empty() && !format->gguf.mix && std::ranges::find(used, format) == used.end();
    if (!mixed && !unused) lines.insert(lines.begin(), description_of(*format));
    if (!request.input.like.empty())
        lines.insert(lines.begin(), "Following " + source_name(request.input.like).toStdString() + ".");
    hint_->set_text(qt(join(lines, " ")));
}

}  // namespace ql::ui
