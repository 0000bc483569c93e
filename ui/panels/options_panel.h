#pragma once

#include "ui/session.h"
#include "ui/widgets/parts.h"

#include <QCheckBox>
#include <QLineEdit>

namespace ql::ui {

/// The options of the draft that few people need, as a form.
class OptionsPanel : public QWidget {
public:
    explicit OptionsPanel(Session& session);

    /// How many of them are not as they start out.
    std::size_t changed_count() const;
    void choose_recipe_file();
    void focus_include() { include_->setFocus(); }

private:
    void fill_controls();
    void bind_controls();
    /// What the user does to the control becomes an edit of the draft.
    void bind(QComboBox* box, const QString& what, std::function<void(ConvertRequest&, const std::string&)> change);
    void bind(QCheckBox* box, const QString& what, bool Selection::* option);
    void bind(QLineEdit* edit, const QString& what, std::vector<std::string> Selection::* patterns,
              ConversionDraft::Gesture gesture);
    void choose_reference();
    void draw();
    void draw_scales();

    Session& session_;
    ConversionDraft& draft_;
    QComboBox* recipe_;
    QComboBox* scales_;
    QComboBox* group_;
    QComboBox* markers_;
    QComboBox* cast_kept_;
    QLineEdit* include_;
    QLineEdit* exclude_;
    QCheckBox* attention_;
    QCheckBox* requantize_;
    QPushButton* like_button_;
};

}  // namespace ql::ui
