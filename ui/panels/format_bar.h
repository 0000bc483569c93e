#pragma once

#include "ui/state/conversion_draft.h"
#include "ui/widgets/text_box.h"

#include <QComboBox>

namespace ql::ui {

/// The draft's format, with what it is and what it needs.
class FormatBar : public QWidget {
public:
    explicit FormatBar(ConversionDraft& draft);

private:
    void draw();

    ConversionDraft& draft_;
    QComboBox* format_;
    TextBox* hint_;
};

}  // namespace ql::ui
