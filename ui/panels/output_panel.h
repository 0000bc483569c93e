#pragma once

#include "ui/session.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/text_box.h"

#include <QLineEdit>

namespace ql::ui {

/// Where the draft goes, what stands in its way, and the buttons that act on it.
class OutputPanel : public QWidget {
public:
    explicit OutputPanel(Session& session);

    void convert();
    void convert_other_files();
    void copy_command();

private:
    void copy_command_for(Shell shell);
    Path typed_destination() const;
    void choose_destination();
    void draw_destination();
    void draw_buttons();
    void draw_readiness();
    void show_status(Tone tone, const std::vector<std::string>& lines, const Offers& offers = {});
    void show_outlook(std::uint64_t bytes, std::vector<std::string> warnings);
    void show_obstacle(const Error& obstacle);

    Session& session_;
    ConversionDraft& draft_;
    QLineEdit* output_;
    TextBox* summary_;
    Card* status_card_;
    TextBox* status_;
    QBoxLayout* status_offers_;
    QPushButton* copy_command_;
    QPushButton* convert_;
};

}  // namespace ql::ui
