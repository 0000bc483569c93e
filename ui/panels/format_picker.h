#pragma once

#include "core/formats/format.h"

#include <QComboBox>
#include <QPushButton>

namespace ql::ui {

/// A button whose menu ticks any number of the quantized formats.
class FormatPicker : public QPushButton {
    Q_OBJECT

public:
    FormatPicker(const QString& name, std::initializer_list<std::string_view> ticked = {});
    std::vector<const Format*> formats() const;
    /// Does not count as a change.
    void show_formats(const std::vector<const Format*>& ticked);

signals:
    void changed();
};

/// Adds the table's formats to a combo box, each with its summary as a tooltip.
void add_formats(QComboBox* box, bool with_dense);
/// Null if the current entry is not a format.
const Format* chosen_format(const QComboBox* box);

}  // namespace ql::ui
