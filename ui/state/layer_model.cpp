#include "ui/state/layer_model.h"

#include "core/plan/chooser.h"
#include "core/report/prediction.h"
#include "core/report/tables.h"

#include <algorithm>
#include <map>
#include "core/checkpoint/folding.h"

namespace ql::ui {
namespace {

constexpr std::size_t kMostAnalyses = 8;

/// The columns that follow those of `layer_table`.
enum class Added : std::uint8_t {
    Folded,
    PreviewError,
    Action,
    Format,
    Bytes,
    Reason,
    PlannedError,
    Output,
    Harm,
    Count
};

void add_columns(Table& table) {
    table.columns.insert(table.columns.end(), {{.key = "folded", .title = "With", .is_occasional = true},
                                               {"rel_l2", "Rel. L2", CellKind::Error},
                                               {"action", "Action"},
                                               {"planned_format", "Format"},
                                               {"planned_bytes", "Size", CellKind::Bytes},
                                               {"reason", "Reason"},
                                               {"planned_rel_l2", "Rel. L2", CellKind::Error}});
    add_output_columns(table);
    for (Row& row : table.rows) row.resize(table.columns.size());
}

template <class AnyRow>
auto& cell_in(AnyRow& row, Added column) {
    return row[row.size() - static_cast<std::size_t>(Added::Count) + static_cast<std::size_t>(column)];
}

std::vector<LayerError> errors_in(const Rows& rows, Added column, double usual) {
    std::vector<LayerError> errors;
    for (std::size_t row = 0; row < rows.size(); ++row) {
        if (const auto error = cell_number(cell_in(rows.at(row), column)))
            errors.push_back({rows.name(row), *error, usual});
    }
    return errors;
}

/// "bias, 2 norms", in the row of each host.
void name_folded_layers(NamedTable& listed, const Checkpoint& checkpoint) {
    std::map<std::size_t, std::pair<bool, std::size_t>> bias_and_norms;
    for (const Layer& layer : checkpoint.layers()) {
        const std::optional<std::size_t> host = listed.hosts[checkpoint.index_of(layer)];
        if (!host) continue;
        auto& [has_bias, norms] = bias_and_norms[*host];
        if (layer.name == checkpoint.layers()[*host].name + ".bias") has_bias = true;
        else if (!layer.name.ends_with(".bias")) ++norms;
    }
    for (const auto& [host, parts] : bias_and_norms) {
        const auto [has_bias, norms] = parts;
        std::vector<std::string> words;
        if (has_bias) words.emplace_back("bias");
        if (norms > 0) words.push_back(norms == 1 ? "norm" : counted(norms, "norm"));
        cell_in(listed.table.rows[host], Added::Folded) = join(words, ", ");
    }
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
    name_folded_layers(listed, checkpoint);
    return listed;
}

}  // namespace

LayerModel::Listing LayerModel::list(const CheckpointPtr& checkpoint, MeasurementCache& cache) {
    return {checkpoint, table_of(*checkpoint), cache.of(*checkpoint)};
}

LayerModel::Listing LayerModel::no_file() { return {nullptr, table_of(Checkpoint({}, {}, {})), nullptr}; }

LayerModel::LayerModel(const ConversionDraft& draft) : draft_(draft), preview_format_(generic_recipe().format) {
    redraw_.setSingleShot(true);
    redraw_.setInterval(200);
    connect(&redraw_, &QTimer::timeout, this, [this] { show_errors(false); });
    connect(&draft, &ConversionDraft::plan_changed, this, &LayerModel::follow_plan);

    // A fit that has to measure takes long, and the last plan must not pass for its own meanwhile.
    connect(&draft.measuring(), &BackgroundJob::progressed, this, [this] {
        if (draft_.planned() == nullptr && !planned_.empty()) show_plan(nullptr);
    });
    follow(draft.measuring());
    show_file(no_file());
}

void LayerModel::show_file(Listing listing) {
    checkpoint_ = std::move(listing.checkpoint);
    measured_ = std::move(listing.measured);
    planned_.clear();
    calibration_.reset();
    analyses_.clear();
    rows_.replace(std::move(listing.table));
    if (measured_ && !measured_->empty()) show_errors(true);
    emit preview_changed();
    emit harm_changed();
}

/// The last plan stays on show for the moment that the next one takes.
void LayerModel::follow_plan() {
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
            {layer.choice.action == Action::Quantize ? layer.choice.format : nullptr, layer.choice.encoding});
    }
    show_errors(true);
}

void LayerModel::set_preview_format(const Format& format) {
    preview_format_ = &format;
    show_errors(true);
}

void LayerModel::follow(const BackgroundJob& job) {
    connect(&job, &BackgroundJob::progressed, this, [this] {
        if (!redraw_.isActive()) redraw_.start();
    });
    connect(&job, &BackgroundJob::running_changed, this, [this](bool running) {
        if (!running) show_errors(true);
    });
}

Cell LayerModel::preview_cell(std::size_t row) const {
    const Layer& layer = checkpoint_->layers()[row];
    if (layer.layout.quantized) return {};
    const auto encoding = default_encoding(layer, *preview_format_, ScaleMode::Standard);
    const auto errors = encoding ? measured_->find(row, *preview_format_, *encoding) : std::nullopt;
    return errors ? Cell(errors->sums.rel_l2()) : Cell();
}

bool LayerModel::show_planned_errors(std::size_t row) {
    std::optional<LayerErrors> errors;
    if (!planned_.empty() && planned_[row].format != nullptr)
        errors = measured_->find(row, *planned_[row].format, planned_[row].encoding, fingerprint_of(calibration_));

    Row& cells = rows_.edit(row);
    cell_in(cells, Added::PlannedError) = errors ? Cell(errors->sums.rel_l2()) : Cell();
    cell_in(cells, Added::Output) = errors && errors->output ? Cell(errors->output->rel_l2()) : Cell();
    Cell& harm = cell_in(cells, Added::Harm);
    const std::optional<double> before = cell_number(harm);
    harm = errors && calibration_ ? Cell(calibration_->harm(checkpoint_->layers()[row], *errors)) : Cell();
    return cell_number(harm) != before;
}

void LayerModel::show_errors(bool settled) {
    redraw_.stop();
    bool preview_differs = false;
    bool harm_differs = false;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
        Cell& preview = cell_in(rows_.edit(row), Added::PreviewError);
        const std::optional<double> before = cell_number(preview);
        preview = preview_cell(row);
        if (cell_number(preview) != before) preview_differs = true;
        if (show_planned_errors(row)) harm_differs = true;
    }
    rows_.announce(settled);
    if (preview_differs) emit preview_changed();
    if (harm_differs) emit harm_changed();
}

std::vector<LayerError> LayerModel::preview_errors() const {
    return errors_in(rows_, Added::PreviewError, preview_format_->usual_error);
}

std::vector<LayerError> LayerModel::planned_harm() const { return errors_in(rows_, Added::Harm, 0); }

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
