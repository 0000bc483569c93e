#pragma once

#include "ui/panels/format_picker.h"
#include "ui/state/conversion_draft.h"
#include "ui/widgets/plot.h"

#include <QLabel>
#include <QLineEdit>
#include <QSlider>

namespace ql::ui {

/// The draft's goal: the formats to mix, and a size that is typed or slid along the curve of size against error.
class FitPanel : public QWidget {
public:
    explicit FitPanel(ConversionDraft& draft);

private:
    std::uint64_t size_at(int position) const;
    void take_typed_size();
    void draw();
    void draw_slider();
    void draw_curve();

    ConversionDraft& draft_;
    FormatPicker* formats_;
    QPushButton* measure_;
    QPushButton* clear_;
    QLabel* allowed_;
    Plot* plot_;
    QSlider* slider_;
    QLineEdit* typed_size_;
    QLabel* outcome_;
};

}  // namespace ql::ui
