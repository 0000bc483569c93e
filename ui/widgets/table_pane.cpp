#include "ui/widgets/table_pane.h"

#include "ui/text.h"

#include <QHeaderView>
#include <QRegularExpression>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QShortcut>

#include <set>

namespace ql::ui {

TablePane::TablePane(Session& session, const QString& name)
    : session_(session),
      view_(new TableView(name)),
      filter_(named(new QLineEdit, "Filter")),
      regex_(named(new QPushButton(".*"), "Filter by regular expression")),
      count_(named(plain_label(), "Layer count")),
      tools_(row({{filter_, 1}, regex_, count_})) {
    setLayout(column({tools_, {view_, 1}}));
    filter_->setPlaceholderText("Filter by name or format (Ctrl+F)");
    filter_->setClearButtonEnabled(true);
    regex_->setCheckable(true);
    regex_->setFixedWidth(30);
    regex_->setToolTip("Filter by regular expression");
    count_->setForegroundRole(QPalette::PlaceholderText);
    view_->setRootIsDecorated(true);
    view_->setSelectionMode(QAbstractItemView::ExtendedSelection);
    view_->header()->setSortIndicator(0, Qt::AscendingOrder);
    view_->setSortingEnabled(true);

    connect(filter_, &QLineEdit::textChanged, this, [this] {
        only_.clear();
        apply_filter();
    });
    connect(filter_, &QLineEdit::returnPressed, this, [this] {
        if (!model().visible_rows().empty()) session_.select_layer(model().name_at(model().visible_rows().front()));
        view_->setFocus();
    });
    connect(regex_, &QPushButton::toggled, this, &TablePane::apply_filter);
    connect(&model(), &TableModel::modelAboutToBeReset, this, &TablePane::remember_view);
    connect(&model(), &TableModel::modelReset, this, &TablePane::restore_view);
    connect(&session_, &Session::layer_selected, this, &TablePane::follow_session);
    connect(view_->selectionModel(), &QItemSelectionModel::currentChanged, this, [this](const QModelIndex& current) {
        const auto rows = model().rows_at(current);
        if (following_ || rows.size() != 1) return;
        const QScopedValueRollback guard(following_, true);
        session_.select_layer(model().name_at(rows.front()));
    });
}

void TablePane::set_table(Table table, std::vector<std::vector<Row>> details) {
    model().set_table(std::move(table), std::move(details));
}

void TablePane::set_empty_text(const QString& text) {
    empty_text_ = text;
    if (model().table().rows.empty()) view_->set_empty_text(text);
}

void TablePane::set_row_filter(TableModel::RowFilter filter) {
    row_filter_ = std::move(filter);
    apply_filter();
}

void TablePane::show_only(const std::vector<std::string>& names) {
    filter_->setText(QString("(%1 picked; clear to see all)").arg(qt(counted(names.size(), "layer"))));
    only_ = {names.begin(), names.end()};
    apply_filter();
    if (!names.empty()) session_.select_layer(names.front());
}

void TablePane::focus_filter() {
    filter_->setFocus();
    filter_->selectAll();
}

void TablePane::apply_filter() {
    const QString text = filter_->text().trimmed();
    const QRegularExpression pattern(regex_->isChecked() ? text : QString(), QRegularExpression::CaseInsensitiveOption);
    const auto matches = [pattern, literal = lower_case(text.toStdString())](const std::string& value) {
        if (pattern.pattern().isEmpty()) return lower_case(value).find(literal) != std::string::npos;
        return pattern.isValid() && pattern.match(qt(value)).hasMatch();
    };
    model().set_filter([this, matches, everything = text.isEmpty()](std::size_t row) {
        if (row_filter_ && !row_filter_(row)) return false;
        if (!only_.empty()) return only_.contains(model().name_at(row));
        if (everything || matches(model().name_at(row))) return true;
        const Table& table = model().table();
        for (std::size_t c = 1; c < table.columns.size(); ++c) {
            const auto* value = std::get_if<std::string>(&table.rows[row][c]);
            if (value != nullptr && table.columns[c].key.ends_with("format") &&
                !view_->isColumnHidden(static_cast<int>(c)) && matches(*value))
                return true;
        }
        return false;
    });
    if (!pattern.isValid()) view_->set_empty_text("The pattern is not complete: " + pattern.errorString());
}

std::vector<std::size_t> TablePane::selected_rows() const {
    std::set<std::size_t> rows;
    for (const QItemSelectionRange& range : view_->selectionModel()->selection()) {
        for (int position = range.top(); position <= range.bottom(); ++position) {
            for (const std::size_t row : model().rows_at(model().index(position, 0, range.parent()))) rows.insert(row);
        }
    }
    return {rows.begin(), rows.end()};
}

std::vector<std::string> TablePane::selected_names() const {
    std::vector<std::string> names;
    for (const std::size_t row : selected_rows()) names.push_back(model().name_at(row));
    return names;
}

void TablePane::remember_view() {
    remembered_selection_.clear();
    for (const std::size_t row : selected_rows()) remembered_selection_.push_back(model().name_at(row));
    remembered_groups_.clear();
    for (int position = 0; position < model().rowCount(); ++position) {
        const QModelIndex index = model().index(position, 0);
        if (view_->isExpanded(index)) remembered_groups_.push_back(model().name_at(model().rows_at(index).front()));
    }
    remembered_scroll_ = view_->verticalScrollBar()->value();
}

void TablePane::restore_view() {
    const QScopedValueRollback guard(following_, true);
    const std::size_t total = model().table().rows.size();
    const std::size_t visible = model().visible_rows().size();
    count_->setText(total == 0
                        ? QString()
                        : qt((visible == total ? "" : std::to_string(visible) + " of ") + counted(total, "layer")));
    view_->set_empty_text(total == 0 ? empty_text_ : "No layer matches. Clear the filter to see them all.");

    const auto index_named = [&](const std::string& name) {
        const auto row = model().row_named(name);
        return row ? model().index_of(*row) : QModelIndex();
    };
    for (const std::string& name : remembered_groups_) {
        const QModelIndex index = index_named(name);
        view_->expand(index.parent().isValid() ? index.parent() : index);
    }
    // Matches should be seen, but opening thousands of groups would stall the window.
    for (int position = 0;
         model().grouped() && visible < std::min<std::size_t>(total, 500) && position < model().rowCount();
         ++position) {
        const QModelIndex index = model().index(position, 0);
        if (model().index_of(model().rows_at(index).front()) != index) view_->expand(index);
    }
    QItemSelection selection;
    for (const std::string& name : remembered_selection_) {
        const QModelIndex index = index_named(name);
        if (!index.isValid()) continue;
        const bool continues = !selection.isEmpty() && selection.back().parent() == index.parent() &&
                               selection.back().bottom() + 1 == index.row();
        if (continues) selection.back() = QItemSelectionRange(selection.back().topLeft(), index);
        else selection.append(QItemSelectionRange(index));
    }
    const QModelIndex current = index_named(session_.current_layer());
    if (selection.isEmpty() && current.isValid()) selection.append(QItemSelectionRange(current));
    view_->setAutoScroll(false);
    view_->selectionModel()->setCurrentIndex(current, QItemSelectionModel::NoUpdate);
    view_->selectionModel()->select(selection, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
    view_->setAutoScroll(true);
    view_->doItemsLayout();
    view_->verticalScrollBar()->setValue(remembered_scroll_);
}

void TablePane::follow_session() {
    const auto row = model().row_named(session_.current_layer());
    if (following_ || !row) return;
    const QScopedValueRollback guard(following_, true);
    view_->selectionModel()->setCurrentIndex(model().index_of(*row),
                                             QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
    view_->scrollTo(model().index_of(*row));
}

}  // namespace ql::ui
