#pragma once

#include "core/request/requests.h"
#include "ui/session.h"
#include "ui/widgets/parts.h"

#include <QCheckBox>
#include <QLineEdit>

namespace ql::ui {

/// The options of a conversion, as a form.
class OptionsPanel : public QWidget {
    Q_OBJECT

public:
    explicit OptionsPanel(Session& session);

    /// Without pins.
    Selection selection() const;
    /// The file whose choices are followed, if any.
    Source like() const { return Source::of(like_); }
    /// Shows what the plan made of the options.
    void show_plan(const Plan& plan);
    void choose_recipe_file();
    /// Sets the option that the remedy is about, or leads to it.
    void apply_remedy(const Remedy& remedy);

signals:
    void changed();

private:
    void recipe_chosen();
    void choose_reference();
    void use_reference(CheckpointPtr reference);
    void describe_format();

    Session& session_;
    QLabel* family_;
    QComboBox* recipe_;
    QComboBox* format_;
    QLabel* format_hint_;
    QComboBox* scales_;
    QComboBox* group_;
    QComboBox* markers_;
    QComboBox* cast_kept_;
    QLineEdit* include_;
    QLineEdit* exclude_;
    QCheckBox* attention_;
    QCheckBox* requantize_;
    QPushButton* like_button_;
    CheckpointPtr like_;
    BackgroundJob job_;
};

}  // namespace ql::ui
