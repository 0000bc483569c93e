#include "ui/models/row_filter.h"

#include "core/base/regex.h"
#include "ui/text.h"

namespace ql::ui {

RowFilter::RowFilter(TableModel& model) : model_(model) {
    connect(&model.rows(), &Rows::replaced, this, [this] {
        if (matches_) matches_->assign(model_.rows().size(), false);
        run();
    });
    connect(&model.rows(), &Rows::edited, this, &RowFilter::follow_edits);
    connect(&job_, &BackgroundJob::failed, this, [this](const Error& error) {
        problem_ = shown(error.what());
        apply(std::vector<bool>(model_.rows().size(), false));
    });
}

void RowFilter::match(const QString& text, bool is_pattern, std::vector<std::size_t> columns) {
    text_ = text.trimmed().toStdString();
    is_pattern_ = is_pattern;
    columns_ = std::move(columns);
    picked_.clear();
    run();
}

void RowFilter::pick(std::vector<std::string> names) {
    text_.clear();
    picked_ = std::move(names);
    run();
}

void RowFilter::require(std::function<bool(std::size_t)> test) {
    required_ = std::move(test);
    apply(matches_);
}

RowFilter::Texts RowFilter::texts_now() const {
    Texts texts;
    texts.reserve(model_.rows().size() * columns_.size());
    for (std::size_t row = 0; row < model_.rows().size(); ++row) {
        for (const std::size_t column : columns_) {
            const auto* text =
                column < model_.columns().size() ? std::get_if<std::string>(&model_.cell(row, column)) : nullptr;
            texts.push_back(text != nullptr ? *text : std::string());
        }
    }
    return texts;
}

/// Figures that fill in must not restart a slow pattern again and again.
void RowFilter::follow_edits() {
    if (!text_.empty() && texts_now() != *searched_) run();
}

void RowFilter::run() {
    job_.cancel();
    const std::size_t rows = model_.rows().size();
    if (text_.empty()) {
        std::optional<std::vector<bool>> matches;
        if (!picked_.empty()) matches.emplace(rows, false);
        for (const std::string& name : picked_) {
            if (const auto row = model_.rows().find(name)) (*matches)[*row] = true;
        }
        problem_.clear();
        apply(std::move(matches));
        return;
    }

    searched_ = shared_for_window(texts_now());
    const std::string pattern = is_pattern_ ? text_ : literal_pattern(text_);
    job_.start(
        {},
        [texts = searched_, pattern, rows, per_row = columns_.size()](const JobContext& context) {
            const Regex regex(pattern, Regex::Case::Ignored);
            std::vector<bool> matches(rows, false);
            for (std::size_t i = 0; i < texts->size(); ++i) {
                throw_if_stopped(context.stop);
                if (!matches[i / per_row]) matches[i / per_row] = regex.found_in((*texts)[i]);
            }
            return matches;
        },
        [this](std::vector<bool> matches) {
            problem_.clear();
            apply(std::move(matches));
        });
}

void RowFilter::apply(std::optional<std::vector<bool>> matches) {
    matches_ = std::move(matches);
    std::optional<std::vector<bool>> passes = matches_;
    if (required_) {
        if (!passes) passes.emplace(model_.rows().size(), true);
        for (std::size_t row = 0; row < passes->size(); ++row) (*passes)[row] = (*passes)[row] && required_(row);
    }
    model_.set_filter(std::move(passes));
    emit applied();
}

}  // namespace ql::ui
