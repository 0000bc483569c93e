#pragma once

#include "ui/session.h"
#include "ui/state/library_scan.h"
#include "ui/widgets/table_pane.h"
#include "ui/widgets/text_box.h"

#include <QCheckBox>

namespace ql::ui {

/// What the models in a folder are. It never changes a file.
class LibraryPage : public QWidget {
    Q_OBJECT

public:
    explicit LibraryPage(Session& session);
    void scan(const Path& folder);
    /// The field for the folder gets it, until there is one.
    void take_focus();

signals:
    void compare_requested(const std::vector<ql::Source>& files);
    void batch_requested(const std::vector<ql::Source>& files);

protected:
    void showEvent(QShowEvent* event) override;

private:
    std::vector<Source> selected() const;
    std::optional<Tone> tone_of(std::size_t row, std::string_view key) const;
    void connect_controls();
    void scan_typed_folder();
    void open_selected();
    void filter_troubles();
    void draw_outcome();
    void draw_selection();

    Session& session_;
    LibraryScan* scan_;
    LayerSelection* selection_;
    bool is_started_ = false;
    bool has_fitted_columns_ = false;

    QLineEdit* folder_;
    QCheckBox* only_troubles_;
    TablePane* table_;
    ElidedLabel* summary_;
    TextBox* notes_;
    QPushButton* open_;
    QPushButton* check_;
    QPushButton* compare_;
    QPushButton* convert_;
};

}  // namespace ql::ui
