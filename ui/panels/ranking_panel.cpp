#include "ui/panels/ranking_panel.h"

#include "core/base/units.h"
#include "ui/text.h"

#include <QHeaderView>

#include <algorithm>
#include <cmath>

namespace ql::ui {
namespace {

/// A log scale has no place for 0, nor for an error that is not finite.
constexpr double kLeastPlottedError = 1e-4;
constexpr double kMostPlottedError = 2;

/// Each name without its extension, and without the words at its start that all have.
std::vector<std::string> own_words_of(const std::vector<std::string>& names) {
    std::string_view shared = names.size() > 1 ? std::string_view(names.front()) : "";
    for (const std::string& name : names)
        shared = shared.substr(0, std::ranges::mismatch(shared, name).in1 - shared.begin());
    const std::size_t skipped = shared.find_last_of("_- /") + 1;

    std::vector<std::string> words;
    for (const std::string& name : names) words.push_back(to_text(to_path(name.substr(skipped)).replace_extension()));
    return words;
}

double plotted_percent(double error) {
    return 100 * (std::isfinite(error) ? std::clamp(error, kLeastPlottedError, kMostPlottedError) : kMostPlottedError);
}

}  // namespace

Tone tone_of(Grade grade) {
    if (grade == Grade::Broken) return Tone::Error;
    return grade == Grade::Worse ? Tone::Warning : Tone::Good;
}

RankingPanel::RankingPanel()
    : summary_(named(elided_heading(1), "Ranking summary")),
      rows_(new Rows(this)),
      plot_(new Plot("Size against error of the files")) {
    const auto grade_tone = [this](std::size_t row, std::string_view key) -> std::optional<Tone> {
        const std::optional<Assessment>& assessment = standings_[row].assessment;
        return key == "grade" && assessment ? std::optional(tone_of(assessment->grade)) : std::nullopt;
    };
    table_ = new TableView("Candidates", *rows_, {.tone = grade_tone});
    table_->set_empty_text("Add the files to judge, or drop them here.");
    table_->header()->setSortIndicator(-1, Qt::AscendingOrder);
    table_->setSortingEnabled(true);
    setLayout(column({summary_, {splitter("Ranking columns", Qt::Horizontal, {{table_, 840}, {plot_, 480}}), 1}}, 6));

    connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& index) {
        if (index.isValid()) choose(table_->table_model().rows_at(index).front());
    });
    connect(&table_->table_model(), &TableModel::modelReset, this, [this] {
        if (current_ && *current_ < rows_->size()) table_->setCurrentIndex(table_->table_model().index_of(*current_));
    });
    connect(table_, &TableView::activated, this, &RankingPanel::opened);
    connect(table_, &TableView::pressed, this, [this] { emit chosen(current_.value_or(0)); });
    QAction* remove = table_->addAction("Remove from the list", QKeySequence::Delete);
    remove->setShortcutContext(Qt::WidgetShortcut);
    connect(remove, &QAction::triggered, this, &RankingPanel::removal_asked);
    connect(plot_, &Plot::point_clicked, this, [this](std::size_t series, std::size_t point) {
        table_->setCurrentIndex(table_->table_model().index_of(places_[series][point]));
    });
}

void RankingPanel::choose(std::size_t place) {
    if (std::exchange(current_, place) == place) return;
    draw_plot();
    emit chosen(place);
}

void RankingPanel::show_standings(std::vector<Standing> standings, std::optional<std::size_t> current,
                                  const std::optional<GraphicsCard>& card) {
    rows_->replace({});
    standings_ = std::move(standings);
    current_ = current;
    rows_->replace(NamedTable(ranking_table(standings_)));
    table_->show_column("predicted_error", std::ranges::any_of(standings_, [](const Standing& standing) {
                            return standing.predicted_error.has_value();
                        }));
    table_->fit_columns("remark");

    const auto is_graded = [](const Standing& standing) { return standing.assessment.has_value(); };
    const bool has_answer = !standings_.empty() && std::ranges::all_of(standings_, is_graded);
    summary_->set_text(has_answer ? shown(ranking_summary(standings_, card)) : "Which of these is best?");
    draw_plot();
}

void RankingPanel::draw_plot() {
    std::uint64_t largest = 0;
    for (const Standing& standing : standings_) largest = std::max(largest, standing.bytes.value_or(0));
    const SizeAxis axis = size_axis(largest);
    const std::vector<std::string> names = short_names(standings_);
    const std::vector<std::string> captions = own_words_of(names);

    std::vector<Series> all;
    Series mark{{}, Series::Style::Mark};
    places_.clear();
    bool is_predicted = false;
    for (const Grade grade : {Grade::Identical, Grade::Expected, Grade::Worse, Grade::Broken}) {
        Series points{.name = qt(grade_words(grade)),
                      .style = Series::Style::Points,
                      .tone = grade == Grade::Identical ? Tone::Info : tone_of(grade)};
        QStringList labels;
        std::vector<std::size_t> places;
        for (std::size_t place = 0; place < standings_.size(); ++place) {
            const Standing& standing = standings_[place];
            const std::optional<double> error = standing.error();
            if (!standing.assessment || standing.assessment->grade != grade || !error) continue;
            points.x.push_back(static_cast<double>(standing.bytes.value_or(0)) / axis.unit);
            points.y.push_back(plotted_percent(*error));
            points.captions << shown(shortened(captions[place], 20));
            labels << shown(
                fmt::format("{}: {}, {}", names[place], size_text(standing.bytes.value_or(0)), percent_text(*error)));
            places.push_back(place);
            if (place == current_)
                std::tie(mark.x, mark.y) = std::pair(std::vector{points.x.back()}, std::vector{points.y.back()});
            if (standing.predicted_error) is_predicted = true;
        }
        if (places.empty()) continue;
        points.label = [labels](std::size_t point) { return labels[static_cast<qsizetype>(point)]; };
        all.push_back(std::move(points));
        places_.push_back(std::move(places));
    }

    if (all.empty()) {
        plot_->show_nothing(
            "Each file will be a point here. Lower is closer to the original, and further left is smaller.");
        return;
    }
    all.push_back(std::move(mark));
    plot_->show_series(std::move(all), {.x = axis.title(),
                                        .y = is_predicted ? "Predicted error in %" : "Error in %",
                                        .log_y = true,
                                        .few_points = true});
}

}  // namespace ql::ui
