#include "ui/widgets/parts.h"

#include "ui/text.h"

#include <QPainter>
#include <QScrollArea>

namespace ql::ui {
namespace {

QBoxLayout* box(QBoxLayout::Direction direction, std::initializer_list<Item> items, int margin) {
    auto* layout = new QBoxLayout(direction);
    layout->setContentsMargins(margin, margin, margin, margin);
    layout->setSpacing(6);
    for (const Item& item : items) {
        if (const auto* widget = std::get_if<QWidget*>(&item.content)) layout->addWidget(*widget, item.stretch);
        else if (const auto* inner = std::get_if<QLayout*>(&item.content)) layout->addLayout(*inner, item.stretch);
        else layout->addStretch(item.stretch);
    }
    return layout;
}

void make_heading(QLabel& label, double scale) {
    QFont font = label.font();
    font.setBold(true);
    font.setPointSizeF(font.pointSizeF() * scale);
    label.setFont(font);
}

/// The first click may have changed the window, and put this button where the user aimed at another.
class SingleClickButton : public QPushButton {
public:
    using QPushButton::QPushButton;

protected:
    void mouseDoubleClickEvent(QMouseEvent* event) override {
        if (isCheckable() || autoRepeat()) QPushButton::mouseDoubleClickEvent(event);
    }
};

}  // namespace

void set_name(QWidget& widget, const QString& name) {
    widget.setObjectName(name);
    // A screen reader speaks the accessible name in place of a label's text.
    if (qobject_cast<QLabel*>(&widget) != nullptr) widget.setAccessibleDescription(name);
    else widget.setAccessibleName(name);
}

QLabel* plain_label(const QString& text, bool wrap) {
    auto* label = new QLabel;
    label->setTextFormat(Qt::PlainText);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    label->setWordWrap(wrap);
    // A long name without spaces must not set the window's least width.
    if (wrap) label->setMinimumWidth(1);
    label->setText(text);
    return label;
}

QLabel* heading(const QString& text, double scale) {
    QLabel* label = plain_label(text);
    make_heading(*label, scale);
    return label;
}

QLabel* hint(const QString& text) {
    QLabel* label = plain_label(text, true);
    label->setForegroundRole(QPalette::PlaceholderText);
    return label;
}

QPushButton* button(const QString& text, const QObject* receiver, std::function<void()> action) {
    auto* result = new SingleClickButton(text);
    result->setObjectName(QString(text).remove('&').remove(QChar(0x2026)));
    QObject::connect(result, &QPushButton::clicked, receiver, std::move(action));
    return result;
}

void add_buttons(QBoxLayout* layout, const Offers& offers, const QObject* receiver) {
    for (const Offer& offer : offers) layout->addWidget(button(offer.text, receiver, offer.action));
}

QComboBox* combo_box(const QString& name) {
    auto* box = named(new QComboBox, name);
    box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    box->setMinimumContentsLength(11);
    box->setMaxVisibleItems(20);
    return box;
}

ElidedLabel::ElidedLabel() {
    setTextFormat(Qt::PlainText);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
}

void ElidedLabel::set_text(const QString& text) {
    setText(text);
    setToolTip(tooltip(text));
}

void ElidedLabel::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.drawText(contentsRect(), static_cast<int>(alignment()),
                     fontMetrics().elidedText(text(), Qt::ElideMiddle, contentsRect().width()));
}

ElidedLabel* elided_heading(double scale) {
    auto* label = new ElidedLabel;
    make_heading(*label, scale);
    return label;
}

void Card::set_tone(Tone tone) {
    tone_ = tone;
    update();
}

void Card::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    paint_card(painter, rect(), tone_, palette());
}

void paint_card(QPainter& painter, const QRect& area, Tone tone, const QPalette& palette) {
    const QColor colour = tone_colour(tone, palette);
    painter.fillRect(area, blended(palette.color(QPalette::Base), colour, 0.11F));
    painter.fillRect(area.left(), area.top(), 3, area.height(), colour);
}

QBoxLayout* row(std::initializer_list<Item> items, int margin) { return box(QBoxLayout::LeftToRight, items, margin); }

QBoxLayout* column(std::initializer_list<Item> items, int margin) {
    return box(QBoxLayout::TopToBottom, items, margin);
}

QWidget* panel(QLayout* layout) {
    auto* widget = new QWidget;
    widget->setLayout(layout);
    return widget;
}

QWidget* labelled(const QString& text, QWidget* control) {
    QLabel* label = plain_label(text);
    label->setBuddy(control);
    label->setToolTip(control->toolTip());
    return panel(row({label, {control, 1}}));
}

QSplitter* splitter(const QString& name, Qt::Orientation orientation,
                    std::initializer_list<std::pair<QWidget*, int>> parts) {
    auto* result = named(new QSplitter(orientation), name);
    result->setChildrenCollapsible(false);
    result->setHandleWidth(8);
    QList<int> sizes;
    for (const auto& [widget, size] : parts) {
        result->addWidget(widget);
        sizes.append(size);
    }
    result->setSizes(sizes);
    return result;
}

QWidget* scrolling(QWidget* content) {
    auto* area = new QScrollArea;
    area->setWidget(content);
    content->setAutoFillBackground(false);
    area->viewport()->setAutoFillBackground(false);
    area->setWidgetResizable(true);
    area->setFrameShape(QFrame::NoFrame);
    area->setFocusPolicy(Qt::NoFocus);
    area->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    return area;
}

void keep_room_while_hidden(QWidget& widget) {
    QSizePolicy policy = widget.sizePolicy();
    policy.setRetainSizeWhenHidden(true);
    widget.setSizePolicy(policy);
}

void clear_layout(QLayout* layout) {
    while (const QLayoutItem* item = layout->takeAt(0)) {
        // The click that leads here may be on one of these very widgets.
        if (QWidget* widget = item->widget()) {
            widget->hide();
            widget->deleteLater();
        }
        delete item;
    }
}

void paint_empty_state(QWidget* widget, const QString& text) {
    QPainter painter(widget);
    painter.setPen(widget->palette().color(QPalette::PlaceholderText));
    painter.drawText(widget->rect().adjusted(24, 2, -24, -2), Qt::AlignCenter | Qt::TextWordWrap, text);
}

void add_values(QComboBox* box, const QStringList& values) {
    for (const QString& value : values) box->addItem(value, value);
}

std::string chosen_value(const QComboBox* box) { return box->currentData().toString().toStdString(); }

void choose_value(QComboBox* box, std::string_view value, const QString& text) {
    const QVariant data = value.empty() ? QVariant() : QVariant(qt(value));
    if (box->findData(data) < 0) box->addItem(text.isEmpty() ? shown(value) : text, data);
    box->setCurrentIndex(box->findData(data));
}

}  // namespace ql::ui
