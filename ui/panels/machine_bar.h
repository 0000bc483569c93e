#pragma once

#include "ui/session.h"

#include <QComboBox>
#include <QLineEdit>

namespace ql::ui {

/// Asks for the user's card, its memory and their ComfyUI.
class MachineBar : public QWidget {
public:
    explicit MachineBar(Session& session);

private:
    /// `change` throws if it cannot take what was typed.
    void edit(const std::function<void(Machine&)>& change);
    void take_card();
    void draw();

    Session& session_;
    QComboBox* card_;
    QLineEdit* memory_;
    QLineEdit* comfyui_;
};

}  // namespace ql::ui
