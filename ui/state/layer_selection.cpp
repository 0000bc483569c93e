#include "ui/state/layer_selection.h"

namespace ql::ui {

void LayerSelection::set(std::string current, std::vector<std::string> names) {
    const bool moves = current != current_;
    if (!moves && names == names_) return;

    current_ = std::move(current);
    names_ = std::move(names);
    emit changed();
    if (moves) emit current_changed();
}

}  // namespace ql::ui
