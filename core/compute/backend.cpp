#include "core/compute/backend.h"

#include "core/compute/aligned_storage.h"

#include <algorithm>

namespace ql {
namespace {

bool same_memory(const void* a, const void* b, std::size_t bytes) {
    return bytes == 0 || std::memcmp(a, b, bytes) == 0;
}

}  // namespace

MutableRows RowBuffer::shaped(const Encoding& encoding, std::size_t rows, std::size_t columns) {
    MutableRows result{encoding, rows, columns};
    result.codes = reinterpret_cast<std::uint8_t*>(floats(divide_up(result.code_bytes(), sizeof(float))).data());
    result.row_scales = aligned_storage(row_scales_, result.row_scale_count());
    result.block_scales = aligned_storage(block_scales_, result.block_scale_count());
    return result;
}

std::span<float> RowBuffer::floats(std::size_t count) {
    if (lender_ != nullptr && borrowed_.size() < count * sizeof(float))
        borrowed_ = lender_->lend(count * sizeof(float));
    return {borrowed_.empty() ? aligned_storage(codes_, count) : reinterpret_cast<float*>(borrowed_.data()), count};
}

void RowBuffer::borrow_from(Lender* lender) {
    lender_ = lender;
    borrowed_ = {};
}

Rows float_rows(std::span<const float> values, std::size_t rows) {
    return {dense_encoding(Codec::F32), rows, values.size() / rows,
            reinterpret_cast<const std::uint8_t*>(values.data())};
}

bool same_bytes(const Rows& a, const Rows& b) {
    return a.code_bytes() == b.code_bytes() && a.row_scale_count() == b.row_scale_count() &&
           a.block_scale_count() == b.block_scale_count() && same_memory(a.codes, b.codes, a.code_bytes()) &&
           same_memory(a.row_scales, b.row_scales, a.row_scale_count() * sizeof(float)) &&
           same_memory(a.block_scales, b.block_scales, a.block_scale_count());
}

void Gauge::add_to(LayerErrors& total) const {
    for (const LayerErrors& row : by_row) total.merge(row);
}

ErrorSums Gauge::sums() const {
    LayerErrors total;
    add_to(total);
    return total.sums;
}

ErrorSums measured_sums(Worker& worker, const Rows& source, const Encoding& encoding) {
    Gauge gauge;
    worker.measure(source, {&encoding, 1}, {&gauge, 1});
    return gauge.sums();
}

}  // namespace ql
