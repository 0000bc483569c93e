#include "ui/panels/source_bar.h"

#include "ui/text.h"
#include "ui/widgets/parts.h"

namespace ql::ui {

SourceBar::SourceBar(Session& session)
    : session_(session),
      state_dict_(combo_box("State dict")),
      part_(combo_box("Part")),
      names_(named(new QCheckBox("ComfyUI's names"), "ComfyUI's names")) {
    state_dict_->setToolTip("This pickle holds several sets of weights");
    part_->setToolTip("Each part becomes a file for its own ComfyUI node");
    names_->setToolTip("Rename the tensors, and join those that ComfyUI fuses, so that it loads the result");
    setLayout(row({labelled("Weights", state_dict_), labelled("&Part", part_), names_}));

    connect(state_dict_, &QComboBox::activated, this,
            [this] { open_instead({.path = session_.source().path, .state_dict = chosen_value(state_dict_)}); });
    connect(part_, &QComboBox::activated, this, [this] {
        Source source = session_.source().model_alone();
        source.part = chosen_value(part_);
        open_instead(source);
    });
    connect(names_, &QCheckBox::clicked, this, [this](bool ticked) {
        session_.change_source([&](Source& source) { source.names = ticked ? Naming::ComfyUi : Naming::Source; });
    });
    connect(&session, &Session::checkpoint_changed, this, &SourceBar::fill);
    connect(&session, &Session::opening_changed, this, &SourceBar::draw);
    fill();
}

void SourceBar::open_instead(const Source& source) {
    if (source != session_.source().model_alone()) emit session_.model_requested(source);
    // The user may have chosen to stay.
    if (!session_.opening()) draw();
}

void SourceBar::fill() {
    const SourceChoices& choices = session_.source_choices();
    state_dict_->clear();
    for (const std::string& name : choices.state_dicts) state_dict_->addItem(shown(name), qt(name));
    part_->clear();
    if (choices.parts_are_bundled) part_->addItem("The whole file");
    for (const std::string& name : choices.parts) part_->addItem(shown(name), qt(name));

    state_dict_->parentWidget()->setVisible(!choices.state_dicts.empty());
    part_->parentWidget()->setVisible(!choices.parts.empty());
    names_->setVisible(choices.names);
    draw();
}

void SourceBar::draw() {
    names_->setChecked(session_.wanted_source().naming() == Naming::ComfyUi);
    if (!session_.checkpoint() || session_.opening()) return;
    state_dict_->setCurrentIndex(0);
    if (part_->count() > 0) choose_value(part_, session_.checkpoint()->lineage().part);
}

}  // namespace ql::ui
