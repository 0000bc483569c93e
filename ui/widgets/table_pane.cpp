#include "ui/widgets/table_pane.h"

#include "ui/text.h"

#include <QHeaderView>
#include <QScopedValueRollback>
#include <QScrollBar>

namespace ql::ui {
namespace {

/// Opening the groups of more matches than this would stall the window.
constexpr std::size_t kMostMatchesToUnfold = 500;

}  // namespace

TablePane::TablePane(const QString& name, LayerSelection& selection, const Rows& rows, Projection projection,
                     Content content)
    : content_(content),
      selection_(selection),
      view_(new TableView(name, rows, std::move(projection))),
      filter_(view_->table_model()),
      filter_text_(named(new QLineEdit, "Filter")),
      regex_(named(new QPushButton(".*"), "Filter by regular expression")),
      count_(named(plain_label(), content == Content::Files ? "File count" : "Layer count")),
      tools_(row({{filter_text_, 1}, regex_, count_})) {
    setLayout(column({tools_, {view_, 1}}));
    filter_text_->setPlaceholderText(content == Content::Files ? "Filter by any column (Ctrl+F)"
                                                               : "Filter by name or format (Ctrl+F)");
    filter_text_->setClearButtonEnabled(true);
    regex_->setCheckable(true);
    regex_->setFixedWidth(30);
    regex_->setToolTip("Filter by regular expression");
    count_->setForegroundRole(QPalette::PlaceholderText);
    view_->setRootIsDecorated(content == Content::Layers);
    view_->setSelectionMode(QAbstractItemView::ExtendedSelection);
    view_->header()->setSortIndicator(0, Qt::AscendingOrder);
    view_->setSortingEnabled(true);
    connect_filter();
    connect_view();
}

void TablePane::connect_filter() {
    slow_filter_.setSingleShot(true);
    slow_filter_.setInterval(200);
    connect(&slow_filter_, &QTimer::timeout, this, [this] {
        if (filter_.busy()) count_->setText("Filtering…");
    });
    connect(&filter_, &RowFilter::applied, this, &TablePane::show_filter_outcome);
    connect(filter_text_, &QLineEdit::textEdited, this, &TablePane::apply_filter_text);
    connect(regex_, &QPushButton::toggled, this, &TablePane::apply_filter_text);
    connect(filter_text_, &QLineEdit::returnPressed, this, [this] {
        select_first_match_ = true;
        view_->setFocus();
        show_filter_outcome();
    });
}

void TablePane::connect_view() {
    connect(&model(), &TableModel::modelAboutToBeReset, this, [this] { backlog_.view = backlog_.selection = true; });
    connect(&model(), &TableModel::modelReset, this, &TablePane::catch_up);
    connect(view_->verticalScrollBar(), &QScrollBar::valueChanged, this, &TablePane::remember_top_row);
    connect(view_->header(), &QHeaderView::sortIndicatorChanged, view_, &TableView::scrollToTop);
    connect(view_, &TableView::expanded, this, [this](const QModelIndex& index) {
        if (!syncing_) expanded_.insert(model().name_at(index));
    });
    connect(view_, &TableView::collapsed, this,
            [this](const QModelIndex& index) { expanded_.erase(model().name_at(index)); });

    connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this, &TablePane::share_selection);
    connect(view_->selectionModel(), &QItemSelectionModel::currentChanged, this, &TablePane::share_selection);
    const auto unless_ours = [this](bool& chore) {
        return [this, &chore] {
            if (syncing_) return;
            chore = true;
            catch_up();
        };
    };
    connect(&selection_, &LayerSelection::changed, this, unless_ours(backlog_.selection));
    connect(&selection_, &LayerSelection::current_changed, this, unless_ours(backlog_.scroll_to_current));
}

void TablePane::set_empty_text(const QString& text) {
    empty_text_ = text;
    show_filter_outcome();
}

void TablePane::show_only(const std::vector<std::string>& names) {
    filter_text_->setText(QString("(%1 picked; clear to see all)").arg(qt(counted(names.size(), "layer"))));
    filter_.pick(names);
    if (!names.empty()) selection_.select_only(names.front());
}

void TablePane::set_grouped(bool grouped) {
    // The current layer must not vanish into a closed group.
    backlog_.scroll_to_current = true;
    grouped_ = grouped && content_ == Content::Layers;
    catch_up();
}

void TablePane::focus_filter() {
    filter_text_->setFocus();
    filter_text_->selectAll();
}

void TablePane::clear_filter() {
    filter_text_->clear();
    apply_filter_text();
}

void TablePane::apply_filter_text() {
    std::vector<std::size_t> searched{0};
    for (int column = 1; column < model().columnCount(); ++column) {
        const bool is_searched = content_ == Content::Files || model().columns()[column].key.ends_with("format");
        if (is_searched && !view_->isColumnHidden(column)) searched.push_back(column);
    }
    select_first_match_ = false;
    filter_.match(filter_text_->text(), regex_->isChecked(), searched);
    slow_filter_.start();
}

void TablePane::show_filter_outcome() {
    const std::size_t total = model().rows().size();
    const std::vector<std::size_t>& visible = model().visible_rows();
    const std::string part = visible.size() == total ? "" : fmt::format("{} of ", visible.size());
    const std::string_view noun = content_ == Content::Files ? "file" : "layer";
    count_->setText(total == 0 ? QString() : qt(part + counted(total, noun)));

    if (total == 0) view_->set_empty_text(empty_text_);
    else if (filter_.busy()) view_->set_empty_text("Filtering…");
    else if (!filter_.problem().isEmpty()) view_->set_empty_text("The " + filter_.problem());
    else view_->set_empty_text(qt(fmt::format("No {} matches. Clear the filter to see them all.", noun)));

    if (filter_.busy() || !std::exchange(select_first_match_, false) || visible.empty()) return;
    selection_.select_only(model().rows().name(visible.front()));
}

std::vector<std::string> TablePane::selected_names() const {
    std::vector<bool> selected(model().rows().size());
    for (const QItemSelectionRange& range : view_->selectionModel()->selection()) {
        for (int position = range.top(); position <= range.bottom(); ++position) {
            for (const std::size_t row : model().rows_at(model().index(position, 0, range.parent())))
                selected[row] = true;
        }
    }

    std::vector<std::string> names;
    for (std::size_t row = 0; row < selected.size(); ++row) {
        if (selected[row]) names.push_back(model().rows().name(row));
    }
    return names;
}

void TablePane::share_selection() {
    if (syncing_) return;
    const QScopedValueRollback guard(syncing_, true);
    // A block has no close look of its own, so the last layer's stays.
    const std::vector<std::size_t> rows = model().rows_at(view_->currentIndex());
    selection_.set(rows.size() == 1 ? model().rows().name(rows.front()) : selection_.current(), selected_names());
}

void TablePane::remember_top_row() {
    // Only the user's own scrolling counts, so the row is found again even after a filter has hidden it.
    if (syncing_ || backlog_.view) return;
    const QModelIndex top = view_->indexAt({0, 0});
    const bool scrolled = top.isValid() && view_->verticalScrollBar()->value() > 0;
    top_row_ = scrolled ? model().name_at(top) : "";
    if (scrolled && top.parent().isValid() && !model().index_named(top_row_).isValid())
        top_row_ = model().name_at(top.parent());
}

void TablePane::showEvent(QShowEvent* /*event*/) { catch_up(); }

void TablePane::catch_up() {
    if (!isVisible()) return;
    // That resets the model, which leads here again.
    if (model().grouped() != grouped_) view_->set_grouped(grouped_);

    const QScopedValueRollback guard(syncing_, true);
    const Backlog chores = std::exchange(backlog_, {});
    if (chores.view) restore_view();
    if (chores.selection) show_selection();
    if (chores.scroll_to_current && view_->currentIndex().isValid()) {
        const QScopedValueRollback as_the_user_would(syncing_, false);
        view_->scrollTo(view_->currentIndex());
    }
}

void TablePane::restore_view() {
    for (const std::string& name : expanded_) view_->expand(model().index_named(name));

    const std::vector<std::size_t>& visible = model().visible_rows();
    if (model().grouped() && visible.size() < std::min(model().rows().size(), kMostMatchesToUnfold)) {
        for (const std::size_t row : visible) view_->expand(model().index_of(row).parent());
    }

    QModelIndex top = model().index_named(top_row_);
    if (top.parent().isValid() && !view_->isExpanded(top.parent())) top = top.parent();
    if (top.isValid()) view_->scrollTo(top, QAbstractItemView::PositionAtTop);
    else view_->scrollToTop();
}

void TablePane::show_selection() {
    const auto current = model().rows().find(selection_.current());
    QItemSelectionModel& shown_selection = *view_->selectionModel();
    view_->setAutoScroll(false);
    shown_selection.setCurrentIndex(current ? model().index_of(*current) : QModelIndex(), QItemSelectionModel::Clear);
    shown_selection.select(model().selection_of(selection_.names()), QItemSelectionModel::Select);
    view_->setAutoScroll(true);
}

}  // namespace ql::ui
