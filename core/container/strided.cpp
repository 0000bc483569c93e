#include "core/container/strided.h"

#include "core/math/encoding.h"

#include <algorithm>
#include <cstring>

namespace ql {
namespace {

/// One direction of a box of elements. The steps count elements.
struct Axis {
    std::uint64_t length;
    std::uint64_t stored_step;
    std::uint64_t output_step;
};

class StridedBytes final : public ByteSource {
public:
    StridedBytes(Tensor stored, const Shape& strides)
        : stored_(std::move(stored)), width_(info(stored_.dtype).bits / 8) {
        std::uint64_t step = stored_.count();
        for (std::size_t i = 0; i < strides.size(); ++i) {
            step /= stored_.shape[i];
            axes_.push_back({stored_.shape[i], strides[i], step});
        }
    }

    std::string name() const override { return stored_.source->name(); }
    std::uint64_t size() const override { return stored_.bytes(); }

    void read(std::uint64_t offset, std::span<std::uint8_t> bytes) const override {
        const std::uint64_t first = offset / width_;
        const std::uint64_t end = divide_up(offset + bytes.size(), width_);
        std::vector<std::uint8_t> elements((end - first) * width_);
        for (std::uint64_t at = first; at < end;) at += gather_from(at, end, &elements[(at - first) * width_]);
        std::memcpy(bytes.data(), &elements[offset % width_], bytes.size());
    }

private:
    /// Gathers the largest box that starts at this element and ends in time. Returns its count of elements.
    std::uint64_t gather_from(std::uint64_t at, std::uint64_t end, std::uint8_t* out) const {
        std::uint64_t start = 0;
        for (const Axis& axis : axes_) start += at / axis.output_step % axis.length * axis.stored_step;

        const auto outermost = std::ranges::find_if(
            axes_, [&](const Axis& axis) { return at % axis.output_step == 0 && at + axis.output_step <= end; });
        std::vector<Axis> box(outermost, axes_.end());
        Axis& outer = box.front();
        outer.length = std::min(outer.length - (at / outer.output_step % outer.length), (end - at) / outer.output_step);
        gather(box, start, out);
        return outer.length * outer.output_step;
    }

    /// Halves the box until its stretch of the file is small, and mostly wanted.
    void gather(std::vector<Axis> box, std::uint64_t start, std::uint8_t* out) const {
        constexpr std::uint64_t kLargestRead = 1 << 20;
        constexpr std::uint64_t kFreeRead = 1 << 12;
        std::uint64_t wanted = width_;
        std::uint64_t stretch = width_;
        for (const Axis& axis : box) {
            wanted *= axis.length;
            stretch += (axis.length - 1) * axis.stored_step * width_;
        }

        if (stretch <= std::min(kLargestRead, (8 * wanted) + kFreeRead)) {
            std::vector<std::uint8_t> stored(stretch);
            stored_.source->read(stored_.offset + (start * width_), stored);
            scatter(box, stored.data(), out);
            return;
        }
        Axis& widest =
            *std::ranges::max_element(box, {}, [](const Axis& axis) { return axis.length > 1 ? axis.stored_step : 0; });
        const std::uint64_t half = widest.length / 2;
        const std::uint64_t rest = widest.length - half;
        widest.length = half;
        gather(box, start, out);
        widest.length = rest;
        gather(box, start + (half * widest.stored_step), out + (half * widest.output_step * width_));
    }

    void scatter(std::span<const Axis> box, const std::uint8_t* stored, std::uint8_t* out) const {
        const Axis& axis = box.front();
        for (std::uint64_t i = 0; i < axis.length; ++i) {
            const std::uint8_t* from = stored + (i * axis.stored_step * width_);
            std::uint8_t* to = out + (i * axis.output_step * width_);
            if (box.size() == 1) std::memcpy(to, from, width_);
            else scatter(box.subspan(1), from, to);
        }
    }

    Tensor stored_;
    std::size_t width_;
    std::vector<Axis> axes_;
};

class StackedBytes final : public ByteSource {
public:
    explicit StackedBytes(std::span<const Tensor> parts) : parts_(parts.begin(), parts.end()) {
        for (const Tensor& part : parts_) size_ += part.bytes();
    }

    std::string name() const override { return parts_.front().source->name(); }
    std::uint64_t size() const override { return size_; }

    void read(std::uint64_t offset, std::span<std::uint8_t> bytes) const override {
        for (const Tensor& part : parts_) {
            const std::uint64_t skipped = std::min(offset, part.bytes());
            const std::size_t count = std::min<std::uint64_t>(part.bytes() - skipped, bytes.size());
            part.read(skipped, bytes.first(count));
            bytes = bytes.subspan(count);
            offset -= skipped;
        }
    }

private:
    std::vector<Tensor> parts_;
    std::uint64_t size_ = 0;
};

bool is_row_major(const Shape& shape, const Shape& strides) {
    std::uint64_t step = 1;
    for (std::size_t i = shape.size(); i-- > 0;) {
        if (shape[i] != 1 && strides[i] != step) return false;
        step *= shape[i];
    }
    return true;
}

}  // namespace

Tensor strided(Tensor stored, const Shape& strides) {
    if (stored.count() == 0 || is_row_major(stored.shape, strides)) return stored;
    stored.source = std::make_shared<const StridedBytes>(stored, strides);
    stored.offset = 0;
    return stored;
}

Tensor transposed(const Tensor& matrix) {
    Tensor turned = matrix;
    turned.shape = {matrix.shape[1], matrix.shape[0]};
    return strided(std::move(turned), {1, matrix.shape[1]});
}

Tensor rows_of(Tensor tensor, std::uint64_t first, std::uint64_t count) {
    tensor.offset += first * (tensor.bytes() / tensor.shape[0]);
    tensor.shape[0] = count;
    return tensor;
}

Tensor stacked(std::string name, std::span<const Tensor> parts) {
    Tensor whole{std::move(name), parts.front().dtype, parts.front().shape,
                 std::make_shared<const StackedBytes>(parts)};
    for (const Tensor& part : parts.subspan(1)) whole.shape[0] += part.shape[0];
    return whole;
}

}  // namespace ql
