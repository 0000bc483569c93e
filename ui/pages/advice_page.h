#pragma once

#include "ui/state/advisor.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/table_view.h"
#include "ui/widgets/text_box.h"

namespace ql::ui {

/// What to make of the open model for the user's card.
class AdvicePage : public QWidget {
public:
    explicit AdvicePage(Session& session);
    /// Writes the option that the card at the top describes.
    void convert();
    /// The question for the card gets it, while that is open.
    void take_focus();

protected:
    void showEvent(QShowEvent* event) override;

private:
    /// The one that the user has picked, or else the recommended one.
    std::optional<std::size_t> chosen() const;
    std::optional<Tone> tone_of(std::size_t row, std::string_view key) const;
    void adjust();
    void draw();
    void draw_table(const Advisor::Answer& answer);
    void draw_choice();
    void draw_notes(const Advisor::Answer& answer);

    Session& session_;
    Advisor advisor_;
    QWidget* machine_;
    Rows* rows_;
    TableView* table_;
    Card* card_;
    ElidedLabel* proposal_;
    TextBox* reasons_;
    ElidedLabel* destination_;
    QPushButton* adjust_;
    QPushButton* convert_;
    TextBox* notes_;
    std::string picked_;    ///< The name of a row; empty to follow the recommendation.
    bool drawing_ = false;  ///< The table's selection is being changed by us, and not by the user.
};

}  // namespace ql::ui
