#pragma once

#include "ui/models/row_filter.h"
#include "ui/state/layer_selection.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/table_view.h"

#include <QLineEdit>
#include <QTimer>

#include <set>

namespace ql::ui {

/// A table of layers or files with its filter. It shows the shared selection, and sets it.
/// The row at its top and the rows that are expanded are known by name, and so outlast any change of the model.
class TablePane : public QWidget {
    Q_OBJECT

public:
    /// Files are in no blocks, and the filter searches all their columns.
    enum class Content : std::uint8_t { Layers, Files };

    TablePane(const QString& name, LayerSelection& selection, const Rows& rows, Projection projection = {},
              Content content = Content::Layers);

    TableView& view() const { return *view_; }
    TableModel& model() const { return view_->table_model(); }
    RowFilter& filter() { return filter_; }
    /// For the page's own buttons, beside the filter.
    QBoxLayout& tools() const { return *tools_; }

    /// For when there are no rows at all.
    void set_empty_text(const QString& text);
    /// Until the filter's text is next edited.
    void show_only(const std::vector<std::string>& names);
    void set_grouped(bool grouped);
    void focus_filter();
    void clear_filter();
    /// Those of the selected layers that are on show.
    std::vector<std::string> selected_names() const;

protected:
    void showEvent(QShowEvent* event) override;

private:
    void connect_filter();
    void connect_view();
    void apply_filter_text();
    void show_filter_outcome();
    void remember_top_row();
    void catch_up();
    void restore_view();
    void show_selection();
    void share_selection();

    Content content_;
    LayerSelection& selection_;
    TableView* view_;
    RowFilter filter_;
    QLineEdit* filter_text_;
    QPushButton* regex_;
    QLabel* count_;
    QBoxLayout* tools_;
    QTimer slow_filter_;
    QString empty_text_;
    bool select_first_match_ = false;

    bool grouped_ = false;
    std::set<std::string> expanded_;
    std::string top_row_;
    /// What is left to do, which waits while the pane is hidden.
    struct Backlog {
        bool view = false;
        bool selection = false;
        bool scroll_to_current = false;
    } backlog_;
    bool syncing_ = false;  ///< The view is being changed by us, and not by the user.
};

}  // namespace ql::ui
