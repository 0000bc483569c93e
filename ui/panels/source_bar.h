#pragma once

#include "ui/session.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFormLayout>

namespace ql::ui {

/// The rows of a form that say how the open files are read. Each is on show only where there is a choice.
class SourceBar : public QObject {
public:
    /// The form owns it.
    SourceBar(Session& session, QFormLayout& form);

private:
    /// Another part or state dict is another model, which may cost the draft its pins.
    void open_instead(const Source& source);
    void fill();
    void draw();

    Session& session_;
    QFormLayout& form_;
    QComboBox* state_dict_;
    QComboBox* part_;
    QCheckBox* names_;
};

}  // namespace ql::ui
