#pragma once

#include "core/jobs/repair.h"
#include "ui/session.h"
#include "ui/widgets/parts.h"

namespace ql::ui {

/// Whether ComfyUI will load the open file: header findings at once, the data scan on request.
class HealthPage : public QWidget {
    Q_OBJECT

public:
    explicit HealthPage(Session& session);
    void export_findings();
    void point_to_assumption();

signals:
    void checked(std::size_t errors, bool just_opened);

private:
    void load();
    void scan();
    void repair();
    void show_repair(const ConversionQueue::Entry& job);
    void show_report(const CheckReport& report);
    QWidget* make_card(const Finding& finding);

    Session& session_;
    Card* summary_card_;
    QLabel* summary_;
    QLabel* compatibility_;
    QBoxLayout* cards_;
    QPushButton* scan_;
    QComboBox* assume_;
    QPushButton* repair_;
    CheckReport report_;
    bool point_when_checked_ = false;
    BackgroundJob checking_;
    BackgroundJob scanning_;
};

}  // namespace ql::ui
