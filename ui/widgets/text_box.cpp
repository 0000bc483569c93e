#include "ui/widgets/text_box.h"

#include "ui/widgets/parts.h"

#include <QMessageBox>

namespace ql::ui {

TextBox::TextBox(const QString& name, int lines) : label_(named(plain_label({}, true), name)) {
    more_ = button("Read all", this, [this] {
        // The window's own child, since a message may be dismissed while this is open.
        QMessageBox box(QMessageBox::NoIcon, "Quantlens", {}, QMessageBox::Close, window());
        box.setTextFormat(Qt::PlainText);
        box.setText(label_->text());
        box.exec();
    });
    more_->hide();
    label_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    label_->setFixedHeight(lines * (fontMetrics().lineSpacing() + 1));
    setLayout(row({{label_, 1}, more_}));
    setFixedHeight(std::max(label_->height(), more_->sizeHint().height()));
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
}

void TextBox::set_text(const QString& text) {
    label_->setText(text);
    fit_text();
}

TextBox* TextBox::quiet() {
    label_->setForegroundRole(QPalette::PlaceholderText);
    return this;
}

void TextBox::resizeEvent(QResizeEvent* /*event*/) { fit_text(); }

void TextBox::fit_text() {
    const bool overflows = label_->heightForWidth(width()) > label_->height();
    label_->setAlignment(Qt::AlignLeft | (overflows ? Qt::AlignTop : Qt::AlignVCenter));
    more_->setVisible(overflows);
}

}  // namespace ql::ui
