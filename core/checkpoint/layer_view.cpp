#include "core/checkpoint/layer_view.h"

#include <fmt/core.h>
#include <algorithm>
#include <stdexcept>

namespace ql {

LayerView::LayerView(const Layer& layer) : pieces_{{&layer, 0, layer.layout.rows}}, shape_(layer.layout.shape) {}

LayerView LayerView::part_of(const Layer& layer, std::uint64_t first, std::uint64_t length) {
    LayerView view(layer);
    view.pieces_ = {{&layer, first, length}};
    view.shape_[0] = length;
    return view;
}

LayerView LayerView::stacked(std::span<const Layer* const> layers) {
    LayerView view;
    view.shape_ = layers.front()->layout.shape;
    view.shape_[0] = 0;
    for (const Layer* layer : layers) {
        view.pieces_.push_back({layer, 0, layer->layout.shape[0]});
        view.shape_[0] += layer->layout.shape[0];
    }
    return view;
}

bool LayerView::whole() const {
    return pieces_.size() == 1 && pieces_[0].rows == first_layer().layout.rows && shape_ == first_layer().layout.shape;
}

std::string LayerView::name() const {
    std::vector<std::string> names;
    for (const Piece& piece : pieces_) names.push_back(piece.layer->name);
    return join(names, " + ");
}

std::string LayerView::key() const {
    std::string text;
    for (const Piece& piece : pieces_) text += fmt::format("{} {} {}\n", piece.first, piece.rows, piece.layer->key());
    return text;
}

std::uint64_t LayerView::rows() const { return whole() ? first_layer().layout.rows : shape_[0]; }

std::uint64_t LayerView::columns() const { return by_element() ? 1 : first_layer().layout.columns; }

bool LayerView::readable() const {
    return !empty() && std::ranges::all_of(pieces_, [](const Piece& piece) { return piece.layer->layout.readable(); });
}

std::pair<const LayerView::Piece*, std::uint64_t> LayerView::locate(std::uint64_t row) const {
    for (const Piece& piece : pieces_) {
        if (row < piece.rows) return {&piece, row};
        row -= piece.rows;
    }
    throw std::out_of_range("row beyond the layer");
}

std::uint64_t LayerView::rows_together(std::uint64_t first) const {
    const auto [piece, row] = locate(first);
    return piece->rows - row;
}

Rows LayerView::read(std::uint64_t first, std::size_t count, ReadBuffer& buffer) const {
    const auto [piece, row] = locate(first);
    if (!by_element()) return piece->layer->layout.read(piece->first + row, count, buffer);
    const auto values = buffer.decoded.floats(count);
    piece->layer->stored.weight->read_floats(piece->first + row, values);
    return float_rows(values, count);
}

}  // namespace ql
