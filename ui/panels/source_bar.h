#pragma once

#include "ui/session.h"

#include <QCheckBox>
#include <QComboBox>

namespace ql::ui {

/// The controls that say how the open files are read. Each is on show only where there is a choice.
class SourceBar : public QWidget {
public:
    explicit SourceBar(Session& session);

private:
    /// Another part or state dict is another model, which may cost the draft its pins.
    void open_instead(const Source& source);
    void fill();
    void draw();

    Session& session_;
    QComboBox* state_dict_;
    QComboBox* part_;
    QCheckBox* names_;
};

}  // namespace ql::ui
