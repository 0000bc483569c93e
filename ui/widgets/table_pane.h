#pragma once

#include "ui/models/table_model.h"
#include "ui/session.h"
#include "ui/widgets/parts.h"

#include <QLineEdit>
#include <QTreeView>

#include <unordered_set>

namespace ql::ui {

/// A view of a TableModel, with bars in its error cells and a text for when it is empty.
class TableView : public QTreeView {
public:
    explicit TableView(const QString& name);

    TableModel& table_model() const { return *model_; }
    void set_empty_text(const QString& text);
    /// Hides the other columns, which stay in exports and can be shown from the header's menu.
    void show_columns(std::initializer_list<std::string_view> keys);
    /// Sizes columns from a sample of the rows, and gives the `wide` one what is left.
    void fit_columns(std::string_view wide = "name");

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void focusInEvent(QFocusEvent* event) override;

private:
    void share_width();

    TableModel* model_;
    QString empty_text_;
    std::vector<int> wanted_widths_;
    int wide_ = 0;
};

/// A table of layers with its filter. It follows the session's current layer, and sets it.
class TablePane : public QWidget {
    Q_OBJECT

public:
    TablePane(Session& session, const QString& name);

    TableView& view() const { return *view_; }
    TableModel& model() const { return view_->table_model(); }
    /// For the page's own buttons, beside the filter.
    QBoxLayout& tools() const { return *tools_; }

    /// Keeps the selection and the scroll position where the rows are still there.
    void set_table(Table table, std::vector<std::vector<Row>> details = {});
    void set_empty_text(const QString& text);
    void set_row_filter(TableModel::RowFilter filter);
    /// Until the filter's text is next edited.
    void show_only(const std::vector<std::string>& names);
    void focus_filter();
    std::vector<std::size_t> selected_rows() const;
    std::vector<std::string> selected_names() const;

private:
    void apply_filter();
    void remember_view();
    void restore_view();
    void follow_session();

    Session& session_;
    TableView* view_;
    QLineEdit* filter_;
    QPushButton* regex_;
    QLabel* count_;
    QBoxLayout* tools_;
    QString empty_text_;
    TableModel::RowFilter row_filter_;
    std::unordered_set<std::string> only_;
    std::vector<std::string> remembered_selection_;
    std::vector<std::string> remembered_groups_;
    int remembered_scroll_ = 0;
    bool following_ = false;
};

}  // namespace ql::ui
