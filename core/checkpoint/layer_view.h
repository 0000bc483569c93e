#pragma once

#include "core/checkpoint/layer.h"

namespace ql {

/// Rows of one checkpoint that line up with a layer of another: a whole layer, the q, k or v part of
/// a fused one, or those three end to end.
class LayerView {
public:
    LayerView() = default;
    explicit LayerView(const Layer& layer);
    /// Along the first axis.
    static LayerView part_of(const Layer& layer, std::uint64_t first, std::uint64_t length);
    static LayerView stacked(std::span<const Layer* const> layers);

    bool empty() const { return pieces_.empty(); }
    bool whole() const;
    const Layer& first_layer() const { return *pieces_.front().layer; }
    std::string name() const;
    /// Equal for views of the same rows of one checkpoint.
    std::string key() const;
    const Shape& shape() const { return shape_; }
    std::uint64_t rows() const;
    std::uint64_t columns() const;
    bool readable() const;

    /// How many rows from `first` on one call of `read` can take.
    std::uint64_t rows_together(std::uint64_t first) const;
    Rows read(std::uint64_t first, std::size_t count, ReadBuffer& buffer) const;

private:
    struct Piece {
        const Layer* layer;
        std::uint64_t first;
        std::uint64_t rows;
    };
    std::pair<const Piece*, std::uint64_t> locate(std::uint64_t row) const;
    /// Parts of a bias are counted in elements, so each element is a row.
    bool by_element() const { return shape_.size() == 1 && !whole(); }

    std::vector<Piece> pieces_;
    Shape shape_;
};

}  // namespace ql
