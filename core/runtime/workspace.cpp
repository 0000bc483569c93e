#include "core/runtime/workspace.h"

#include "core/formats/swizzle.h"
#include "core/runtime/job.h"

namespace ql {
namespace {

constexpr std::uint64_t kWeightsPerBand = std::uint64_t{1} << 21U;

}  // namespace

std::vector<Slice> slices_of(Slice whole, std::uint64_t length) {
    std::vector<Slice> slices;
    for (std::uint64_t first = whole.first; first < whole.end(); first += length) {
        slices.push_back({first, std::min(length, whole.end() - first)});
    }
    return slices;
}

std::vector<Slice> bands_of(std::uint64_t rows, std::uint64_t columns) {
    if (columns == 0) return {};
    return slices_of({0, rows}, round_up(divide_up(kWeightsPerBand, columns), kSwizzleRows));
}

std::uint64_t rows_per_run(std::uint64_t columns, std::size_t multiple) {
    // A row brings its scale and sums along, so very short rows count as longer ones.
    const std::uint64_t rows = kWeightsPerRun / std::max<std::uint64_t>(columns, 16);
    return round_up(std::max<std::uint64_t>(rows, 1), multiple);
}

void Workspace::set_lease(Lease* lease) {
    lease_ = lease;
    for (RowBuffer* buffer : {&source.rows, &source.decoded, &other.rows, &target, &second_values})
        buffer->borrow_from(lease);
}

Worker& Workspace::worker() {
    if (lease_ != nullptr) return *lease_;
    if (!worker_) worker_ = backend_.make_worker();
    return *worker_;
}

void Workspace::check_stop() const { throw_if_stopped(stop_); }

std::vector<Slice> Workspace::runs_of(Slice band, std::uint64_t columns, std::size_t multiple) const {
    const std::uint64_t rows = rows_per_run(columns, multiple);
    if (lease_ == nullptr || band.count == 0) return slices_of(band, rows);

    // As few as fit, and of even size. Sums and results take room too, which counts most where rows are short.
    const std::uint64_t most =
        std::max<std::uint64_t>(lease_->weights_per_run() / (rows * std::max<std::uint64_t>(columns, 256)), 1);
    const std::uint64_t cpu_runs = divide_up<std::uint64_t>(band.count, rows);
    return slices_of(band, rows * divide_up(cpu_runs, divide_up(cpu_runs, most)));
}

std::span<float> Workspace::decode(const Rows& rows, RowBuffer& into) {
    const auto values = into.floats(rows.count());
    worker().decode(rows, values);
    return values;
}

Rows Workspace::read_dense(const Layer& layer, Slice run) {
    check_stop();
    const Rows rows = layer.layout.read(run.first, run.count, source);
    return is_dense(rows.encoding.codec) ? rows : float_rows(decode(rows, source.decoded), rows.rows);
}

}  // namespace ql
