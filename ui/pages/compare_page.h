#pragma once

#include "ui/panels/comparison_panel.h"
#include "ui/panels/ranking_panel.h"
#include "ui/state/candidate_list.h"
#include "ui/widgets/text_box.h"

namespace ql::ui {

/// Which of some files is best, and what is wrong with the others.
class ComparePage : public QWidget {
public:
    explicit ComparePage(Session& session);

    void set_files(const Source& reference, const std::vector<Source>& candidates);
    /// The others stay, if they have that reference.
    void show_candidate(const Source& reference, const Source& candidate);
    /// The largest is taken for the reference.
    void set_unordered_files(const std::vector<Source>& files);
    void add_candidates(const std::vector<Source>& candidates);
    /// Whether files that are dropped there are meant for the list.
    bool takes_drop(std::size_t files, QPointF global_point) const;
    /// Compares again with the state dict or the part that the remedy chooses. False if it is about another file.
    bool take_choice(const Remedy& remedy);
    void step_to_difference(int direction);
    void export_html();

protected:
    void showEvent(QShowEvent* event) override;

private:
    /// Null while the list is empty.
    const CandidateList::Entry* current() const;
    QBoxLayout* make_file_row();
    void choose_reference();
    void choose_calibration();
    void show_worst_layer();
    void show_fitting_view();
    void add_repaired_copy(const ConversionQueue::Entry& job);
    void draw();
    void draw_current();
    void draw_grade(const CandidateList::Entry& entry);
    void select_worst_if_due();

    Session& session_;
    CandidateList list_;
    bool is_reference_assumed_ = false;  ///< It is only the open model, which nobody has chosen.
    std::size_t current_ = 0;
    bool is_chosen_ = false;  ///< By the user. Until then, the current candidate is the best one.
    /// The current candidate has not been looked at yet, so it opens on its worst layer.
    bool is_unopened_ = false;

    ElidedLabel* reference_name_;
    QPushButton* remove_;
    QPushButton* swap_;
    QPushButton* calibration_;
    Card* card_;
    ElidedLabel* candidate_name_;
    TextBox* grade_;
    QBoxLayout* offers_;
    RankingPanel* ranking_;
    ComparisonPanel* layers_;
    QTabWidget* views_;
    BackgroundJob ordering_;
};

}  // namespace ql::ui
