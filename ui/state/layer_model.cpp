#include "ui/state/layer_model.h"

#include "core/checkpoint/folding.h"
#include "core/report/prediction.h"
#include "core/report/tables.h"
#include "core/request/plan_errors.h"
#include "ui/text.h"

#include <algorithm>

namespace ql::ui {
namespace {

constexpr std::size_t kMostAnalyses = 8;
constexpr std::uint64_t kMostBytesUnasked = 400'000'000;

/// The columns that follow those of `layer_table`.
enum class Added : std::uint8_t { Folded, Action, Format, Bytes, Reason, PlannedError, Output, Harm, Count };

void add_columns(Table& table) {
    table.columns.insert(table.columns.end(), {{.key = "folded", .title = "With", .is_occasional = true},
                                               {"action", "Action"},
                                               {"planned_format", "Format"},
                                               {"planned_bytes", "Size", CellKind::Bytes},
                                               {"reason", "Reason"},
                                               {"rel_l2", "Rel. L2", CellKind::Error}});
    add_output_columns(table);
    for (Row& row : table.rows) row.resize(table.columns.size());
}

template <class AnyRow>
auto& cell_in(AnyRow& row, Added column) {
    return row[row.size() - static_cast<std::size_t>(Added::Count) + static_cast<std::size_t>(column)];
}

/// The errors reach the rows through the cache of measurements.
auto measuring_work(const ConversionDraft::Planned& planned, const ConvertRequest& request) {
    return [plan = released_in_background(planned.plan), may_requantize = request.input.selection.requantize](
               const JobContext& context) { return measure_plan(plan, may_requantize, context); };
}

NamedTable table_of(const Checkpoint& checkpoint) {
    Table table = layer_table(checkpoint);
    // The pages pick their columns once, so this one is there for any file.
    if (checkpoint.lineage().adapters.empty()) add_adapter_column(table, checkpoint);
    add_columns(table);

    std::vector<std::vector<Row>> tensors;
    for (const Layer& layer : checkpoint.layers()) {
        std::vector<Row>& rows = tensors.emplace_back();
        if (!layer.is_weight()) continue;
        for (const Tensor* tensor : layer.tensors())
            rows.emplace_back(tensor_row(*tensor)).resize(table.columns.size());
    }
    NamedTable listed(std::move(table), std::move(tensors));
    listed.hosts = hosts_of(checkpoint);
    for (auto& [host, words] : folded_words(checkpoint, listed.hosts))
        cell_in(listed.table.rows[host], Added::Folded) = std::move(words);
    return listed;
}

}  // namespace

LayerModel::Listing LayerModel::list(const CheckpointPtr& checkpoint, MeasurementCache& cache) {
    return {checkpoint, table_of(*checkpoint), cache.of(*checkpoint)};
}

LayerModel::Listing LayerModel::no_file() { return {nullptr, table_of(Checkpoint({}, {}, {})), nullptr}; }

LayerModel::LayerModel(const ConversionDraft& draft, std::shared_ptr<MeasurementCache> cache)
    : draft_(draft), cache_(std::move(cache)) {
    redraw_.setSingleShot(true);
    redraw_.setInterval(200);
    connect(&redraw_, &QTimer::timeout, this, [this] { show_errors(false); });
    connect(&draft, &ConversionDraft::plan_changed, this, &LayerModel::follow_plan);

    // A fit that has to measure takes long, and the last plan must not pass for its own meanwhile.
    connect(&draft.measuring(), &BackgroundJob::progressed, this, [this] {
        if (draft_.planned() == nullptr && !planned_.empty()) show_plan(nullptr);
    });
    follow(draft.measuring());
    follow(measuring_);
    follow(topping_up_);
    show_file(no_file());
}

void LayerModel::show_file(Listing listing) {
    checkpoint_ = std::move(listing.checkpoint);
    measured_ = std::move(listing.measured);
    planned_.clear();
    calibration_.reset();
    analyses_.clear();
    rows_.replace(std::move(listing.table));
    emit errors_changed();
}

/// The last plan stays on show for the moment that the next one takes.
void LayerModel::follow_plan() {
    measuring_.cancel();
    topping_up_.cancel();
    if (draft_.planned() != nullptr || draft_.planning_failure()) show_plan(draft_.planned());
}

void LayerModel::show_plan(const ConversionDraft::Planned* planned) {
    planned_.clear();
    calibration_ = planned != nullptr ? planned->calibration : nullptr;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
        Row& cells = rows_.edit(row);
        if (planned == nullptr) {
            for (const Added column : {Added::Action, Added::Format, Added::Bytes, Added::Reason})
                cell_in(cells, column) = {};
            continue;
        }

        const PlannedLayer& layer = planned->plan->layers[row];
        cell_in(cells, Added::Action) = std::string(action_name(layer.choice.action));
        cell_in(cells, Added::Format) = layer.format_name();
        cell_in(cells, Added::Bytes) = layer.bytes;
        cell_in(cells, Added::Reason) = layer.choice.reason;
        planned_.push_back(
            {gets_quantized(layer, draft_.request().input.selection.requantize) ? layer.choice.format : nullptr,
             layer.choice.encoding});
    }
    show_errors(true);
}

LayerModel::PlannedFormat LayerModel::planned_format(const Layer& layer) const {
    return planned_.empty() ? PlannedFormat() : planned_[checkpoint_->index_of(layer)];
}

void LayerModel::measure(const JobContext& context) {
    if (draft_.planned() == nullptr) return;
    topping_up_.cancel();
    measuring_.start(context, measuring_work(*draft_.planned(), draft_.request()),
                     [this](const PlanErrors& errors) { emit measured(qt(errors.prediction), errors.device); });
}

void LayerModel::measure_if_quick() {
    if (draft_.planned() == nullptr || measuring_.running() || topping_up_.running()) return;
    std::uint64_t missing = 0;
    for (std::size_t row = 0; row < planned_.size(); ++row) {
        if (planned_[row].format != nullptr && !cell_number(cell_in(rows_.at(row), Added::PlannedError)))
            missing += checkpoint_->layers()[row].bytes();
    }
    // Nobody asked, so nobody hears of a failure: the cells stay empty, and asking tells why.
    if (missing > 0 && missing <= kMostBytesUnasked)
        topping_up_.start({.measurements = cache_}, measuring_work(*draft_.planned(), draft_.request()),
                          [](const auto&) {});
}

void LayerModel::follow(const BackgroundJob& job) {
    connect(&job, &BackgroundJob::progressed, this, [this] {
        if (!redraw_.isActive()) redraw_.start();
    });
    connect(&job, &BackgroundJob::running_changed, this, [this](bool running) {
        if (!running) show_errors(true);
    });
}

bool LayerModel::show_planned_errors(std::size_t row) {
    std::optional<LayerErrors> errors;
    if (!planned_.empty() && planned_[row].format != nullptr)
        errors = measured_->find(row, *planned_[row].format, planned_[row].encoding, fingerprint_of(calibration_));

    Row& cells = rows_.edit(row);
    const auto figures = [&] { return std::pair(cell_in(cells, Added::PlannedError), cell_in(cells, Added::Harm)); };
    const auto before = figures();
    cell_in(cells, Added::PlannedError) = errors ? Cell(errors->sums.rel_l2()) : Cell();
    cell_in(cells, Added::Output) = errors && errors->output ? Cell(errors->output->rel_l2()) : Cell();
    cell_in(cells, Added::Harm) =
        errors && calibration_ ? Cell(calibration_->harm(checkpoint_->layers()[row], *errors)) : Cell();
    return figures() != before;
}

void LayerModel::show_errors(bool settled) {
    redraw_.stop();
    bool differ = false;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
        if (show_planned_errors(row)) differ = true;
    }
    rows_.announce(settled);
    if (differ) emit errors_changed();
}

std::vector<LayerError> LayerModel::planned_errors() const {
    std::vector<LayerError> errors;
    for (std::size_t row = 0; row < planned_.size(); ++row) {
        if (const auto error = cell_number(cell_in(rows_.at(row), Added::PlannedError)))
            errors.push_back({rows_.name(row), *error, planned_[row].format->usual_error});
    }
    return errors;
}

std::vector<LayerError> LayerModel::planned_harm() const {
    std::vector<LayerError> harms;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
        if (const auto harm = cell_number(cell_in(rows_.at(row), Added::Harm)))
            harms.push_back({rows_.name(row), *harm});
    }
    return harms;
}

std::shared_ptr<const LayerAnalysis> LayerModel::analysis(const AnalysisRequest& request) const {
    for (const auto& [asked, found] : analyses_) {
        if (asked == request) return found;
    }
    return nullptr;
}

void LayerModel::keep_analysis(const AnalysisRequest& request, std::shared_ptr<const LayerAnalysis> analysis) {
    analyses_.emplace_front(request, std::move(analysis));
    if (analyses_.size() > kMostAnalyses) analyses_.pop_back();
}

}  // namespace ql::ui
