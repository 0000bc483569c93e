#include "gpu/cuda_worker.h"

#include "gpu/launches.h"

#include <algorithm>
#include <utility>

namespace ql::gpu {
namespace {

Rows uploaded(Batch& batch, Rows rows) {
    rows.codes = batch.upload(rows.codes, rows.code_bytes());
    rows.row_scales = batch.upload(rows.row_scales, rows.row_scale_count());
    rows.block_scales = batch.upload(rows.block_scales, rows.block_scale_count());
    return rows;
}

void download_rows(Batch& batch, const MutableRows& host, const MutableRows& device) {
    batch.download_to(host.codes, device.codes, host.code_bytes());
    batch.download_to(host.row_scales, device.row_scales, host.row_scale_count() * sizeof(float));
    batch.download_to(host.block_scales, device.block_scales, host.block_scale_count());
}

template <class T>
std::span<const T> downloaded(Batch& batch, std::span<const T> device) {
    return batch.download(device.data(), device.size());
}

/// Asked first, so that no table is staged in vain.
void require_room(const ResidentTables& tables, std::size_t floats) {
    if (floats * sizeof(float) > tables.memory.room()) throw NoRoom();
}

ErrorSums total_of(std::span<const PartialSums> parts) {
    ErrorSums total;
    for (const PartialSums& part : parts) total.add(part);
    return total;
}

/// Where sums in f32 cannot be trusted, `redo(first, count, gauge)` has the CPU compare those rows again.
template <class Redo>
void redo_doubtful_rows(Gauge& gauge, std::size_t columns, const Redo& redo) {
    const auto is_sound = [&](const LayerErrors& row) { return row.sums.trustworthy(columns); };
    auto& rows = gauge.by_row;
    for (auto first = std::ranges::find_if_not(rows, is_sound); first != rows.end();) {
        const auto end = std::find_if(first, rows.end(), is_sound);
        Gauge exact{.moment = gauge.moment};
        redo(static_cast<std::size_t>(first - rows.begin()), static_cast<std::size_t>(end - first), exact);
        std::ranges::copy(exact.by_row, first);
        first = std::find_if_not(end, rows.end(), is_sound);
    }
}

}  // namespace

void CudaWorker::Readings::copy_to(Gauge& gauge) const {
    const std::size_t per_row = segments.size() / rows;
    gauge.by_row.clear();
    for (std::size_t row = 0; row < rows; ++row) {
        gauge.by_row.push_back({total_of(segments.subspan(row * per_row, per_row))});
        if (!outputs.empty()) gauge.by_row.back().output = {outputs[2 * row], outputs[(2 * row) + 1]};
    }
    for (std::size_t bin = 0; bin < bins.size(); ++bin) gauge.histogram->bins()[bin] += bins[bin];
}

void CudaWorker::set_limits(std::stop_token stop, Clock::time_point deadline) {
    stop_ = std::move(stop);
    deadline_ = deadline;
}

std::span<std::uint8_t> CudaWorker::lend(std::size_t bytes) {
    // The rest is for results and tables on their way.
    const std::size_t kept = pipe_.weights_per_run();
    if (bytes + kept > pinned_.room()) return {};
    return {pinned_.take<std::uint8_t>(bytes), bytes};
}

void CudaWorker::run(Batch& batch) {
    pipe_.start(batch.take_steps());
    if (const auto work = std::exchange(meanwhile_, nullptr)) work();
    const auto start = Clock::now();
    pipe_.wait(stop_, deadline_);
    seconds_asleep_ += seconds_since(start);
    batch.deliver();
}

/// A table may be larger than the pinned memory, and then takes several batches.
const float* CudaWorker::upload_table(Batch& batch, const float* table, std::size_t count) {
    auto* resident = pipe_.tables().memory.take<float>(count);
    for (std::size_t done = 0; done < count;) {
        if (batch.pinned().room() == 0) {
            run(batch);
            batch = new_batch();
        }
        const std::size_t part = std::min(count - done, batch.pinned().room() / sizeof(float));
        batch.upload_to(resident + done, table + done, part * sizeof(float));
        done += part;
    }
    return resident;
}

void CudaWorker::upload_missing_tables(std::span<const Encoding> encodings, std::span<const Gauge> gauges,
                                       std::size_t columns) {
    const std::size_t padded = round_up(columns, kSpan);
    ResidentTables& tables = pipe_.tables();
    for (const Encoding& encoding : encodings) {
        if (encoding.rounding != Rounding::Calibrated || tables.feedbacks.contains(encoding.feedback->serial)) continue;
        const Feedback& own = *encoding.feedback;
        require_room(tables, padded * ((2 * own.rank) + kSpan + 1));
        Batch batch = new_batch();
        const Feedback resident{own.rank, upload_table(batch, own.sketch, padded * own.rank),
                                upload_table(batch, own.gains, padded * own.rank),
                                upload_table(batch, own.couplings, padded * kSpan),
                                upload_table(batch, own.costs, padded)};
        run(batch);
        tables.feedbacks[own.serial] = resident;
    }
    for (const Gauge& gauge : gauges) {
        if (gauge.moment == nullptr || tables.moments.contains(gauge.moment->serial)) continue;
        const InputMoment& own = *gauge.moment;
        require_room(tables, padded * (own.rank + 1));
        Batch batch = new_batch();
        const InputMoment resident{own.rank, upload_table(batch, own.sketch, padded * own.rank),
                                   upload_table(batch, own.rest, padded)};
        run(batch);
        tables.moments[own.serial] = resident;
    }
}

void CudaWorker::require_tables(std::span<const Encoding> encodings, std::span<const Gauge> gauges,
                                std::size_t columns) {
    try {
        upload_missing_tables(encodings, gauges, columns);
    } catch (const NoRoom&) {
        pipe_.forget_tables();
        upload_missing_tables(encodings, gauges, columns);
    }
}

Feedback CudaWorker::feedback_for(const Encoding& encoding) const {
    return encoding.rounding == Rounding::Calibrated ? pipe_.tables().feedbacks.at(encoding.feedback->serial)
                                                     : Feedback();
}

MutableRows CudaWorker::queue_encoded(Batch& batch, const Rows& source, const Encoding& encoding) const {
    const MutableRows encoded = reserve_rows(batch, encoding, source);
    const Arena before = batch.device();
    queue_encode(batch, source, encoded, feedback_for(encoding));
    batch.device() = before;
    return encoded;
}

CudaWorker::Readings CudaWorker::queue_readings(Batch& batch, const Rows& reference, const Rows& candidate,
                                                const Gauge& gauge) const {
    const Rows dense = is_dense(reference.encoding.codec) ? reference : queue_decode(batch, reference);
    const Rows values = queue_decode(batch, candidate);
    const std::size_t bin_count = gauge.histogram != nullptr ? kBinCount : 0;
    auto* bins = batch.device().take<unsigned>(bin_count);

    Readings readings{reference.rows};
    readings.segments = downloaded(batch, queue_difference(batch, dense, values, bins));
    readings.bins = batch.download(bins, bin_count);
    if (gauge.moment != nullptr)
        readings.outputs =
            downloaded(batch, queue_weigh(batch, dense, values, pipe_.tables().moments.at(gauge.moment->serial)));
    return readings;
}

ErrorSums CudaWorker::encode(const Rows& source, const MutableRows& target) {
    require_tables({&target.encoding, 1}, {}, source.columns);
    Batch batch = new_batch();
    const Rows rows = uploaded(batch, source);
    const MutableRows encoded = reserve_rows(batch, target.encoding, source);
    const auto sums = downloaded(batch, queue_encode(batch, rows, encoded, feedback_for(target.encoding)));
    download_rows(batch, target, encoded);
    run(batch);
    return total_of(sums);
}

void CudaWorker::encode_and_compare(const Rows& source, const MutableRows& target, Gauge& gauge) {
    require_tables({&target.encoding, 1}, {&gauge, 1}, source.columns);
    Batch batch = new_batch();
    const Rows rows = uploaded(batch, source);
    const MutableRows encoded = queue_encoded(batch, rows, target.encoding);
    download_rows(batch, target, encoded);
    const Readings readings = queue_readings(batch, rows, encoded.view(), gauge);
    run(batch);

    readings.copy_to(gauge);
    redo_doubtful_rows(gauge, source.columns, [&](std::size_t first, std::size_t count, Gauge& exact) {
        cpu_->encode_and_compare(source.slice(first, count), target.slice(first, count), exact);
    });
}

void CudaWorker::decode(const Rows& rows, std::span<float> values) {
    Batch batch = new_batch();
    batch.download_to(values.data(), queue_decode(batch, uploaded(batch, rows)).codes, rows.count() * sizeof(float));
    run(batch);
}

void CudaWorker::measure(const Rows& source, std::span<const Encoding> encodings, std::span<Gauge> gauges) {
    require_tables(encodings, gauges, source.columns);
    Batch batch = new_batch();
    const Rows rows = uploaded(batch, source);
    const Arena before = batch.device();
    std::vector<Readings> readings;
    for (std::size_t i = 0; i < encodings.size(); ++i) {
        readings.push_back(queue_readings(batch, rows, queue_encoded(batch, rows, encodings[i]).view(), gauges[i]));
        batch.device() = before;
    }
    run(batch);

    for (std::size_t i = 0; i < encodings.size(); ++i) {
        readings[i].copy_to(gauges[i]);
        redo_doubtful_rows(gauges[i], source.columns, [&](std::size_t first, std::size_t count, Gauge& exact) {
            cpu_->measure(source.slice(first, count), encodings.subspan(i, 1), {&exact, 1});
        });
    }
}

void CudaWorker::compare(const Rows& reference, const Rows& candidate, Gauge& gauge) {
    require_tables({}, {&gauge, 1}, reference.columns);
    Batch batch = new_batch();
    const Rows first_side = uploaded(batch, reference);
    const Readings readings = queue_readings(batch, first_side, uploaded(batch, candidate), gauge);
    run(batch);

    readings.copy_to(gauge);
    redo_doubtful_rows(gauge, reference.columns, [&](std::size_t first, std::size_t count, Gauge& exact) {
        cpu_->compare(reference.slice(first, count), candidate.slice(first, count), exact);
    });
}

void CudaWorker::multiply(const Product& product, SumsStart start, std::span<float> sums) {
    Batch batch = new_batch();
    Product resident = product;
    resident.left = batch.upload(product.left, product.rows * product.depth);
    resident.panels = batch.upload(product.panels, product.depth * round_up(product.columns, kPanelColumns));
    auto* on_device = batch.device().take<float>(sums.size());
    if (start == SumsStart::AsTheyAre) {
        // The stream has read the sums before it writes them, so one stretch of pinned memory serves both ways.
        const Arena before = batch.pinned();
        batch.upload_to(on_device, sums.data(), sums.size_bytes());
        batch.pinned() = before;
    }
    queue_product(batch, resident, start, on_device);
    batch.download_to(sums.data(), on_device, sums.size_bytes());
    run(batch);
}

}  // namespace ql::gpu
