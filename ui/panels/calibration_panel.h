#pragma once

#include "ui/session.h"
#include "ui/widgets/overview.h"
#include "ui/widgets/parts.h"

#include <QCheckBox>

namespace ql::ui {

/// The draft's calibration, and what it says of the plan: the harm of each layer, and the inputs of the current one.
class CalibrationPanel : public QWidget {
public:
    explicit CalibrationPanel(Session& session);

    void choose_file();
    void install_node();

protected:
    void showEvent(QShowEvent* event) override;

private:
    void use_file(const Path& path);
    void draw();
    void show_inputs();

    Session& session_;
    ConversionDraft& draft_;
    QLabel* status_;
    QPushButton* choose_;
    QPushButton* remove_;
    QCheckBox* rounding_;
    QPushButton* measure_;
    QLabel* prediction_;
    Overview* harm_;
    Plot* inputs_;
    QWidget* results_;
    BackgroundJob reading_;
    BackgroundJob installing_;
};

}  // namespace ql::ui
