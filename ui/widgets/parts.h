#pragma once

#include "ui/offers.h"
#include "ui/theme.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QFrame>
#include <QLabel>
#include <QPushButton>
#include <QSplitter>

#include <functional>
#include <variant>

// Small widgets and shorthands that every page uses. Controls are made with a name, which serves
// screen readers, the saved layout and the tests alike.
namespace ql::ui {

void set_name(QWidget& widget, const QString& name);

template <class Widget>
Widget* named(Widget* widget, const QString& name) {
    set_name(*widget, name);
    return widget;
}

/// Never rich text, whatever it is given.
QLabel* plain_label(const QString& text = {}, bool wrap = false);
QLabel* heading(const QString& text = {}, double scale = 1.15);
/// Wrapped text in a quieter colour.
QLabel* hint(const QString& text = {});
/// It ignores the second click of a double click, unless it is made checkable or to repeat.
QPushButton* button(const QString& text, const QObject* receiver, std::function<void()> action);
void add_buttons(QBoxLayout* layout, const Offers& offers, const QObject* receiver);
/// Its size does not follow its longest entry.
QComboBox* combo_box(const QString& name);
/// Entries that show their own values. The program reads only the values, so the texts are free to change.
void add_values(QComboBox* box, const QStringList& values);
/// Empty for an entry without a value, such as "Automatic".
std::string chosen_value(const QComboBox* box);
/// Adds an entry, with that text or else the value's own, if none has the value.
void choose_value(QComboBox* box, std::string_view value, const QString& text = {});

/// One line that is shortened in the middle rather than widening the window.
class ElidedLabel : public QLabel {
public:
    ElidedLabel();
    void set_text(const QString& text);

protected:
    void paintEvent(QPaintEvent* event) override;
};

ElidedLabel* elided_heading(double scale = 1.15);

/// A frame tinted by a tone, with a stripe at its side.
class Card : public QFrame {
public:
    explicit Card(Tone tone) : tone_(tone) {}
    void set_tone(Tone tone);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    Tone tone_;
};

/// A widget or layout, with the share of the spare room that it takes. Empty, it is only that room.
struct Item {
    Item(QWidget* widget, int share = 0) : content(widget), stretch(share) {}
    Item(QLayout* layout, int share = 0) : content(layout), stretch(share) {}
    Item() = default;

    std::variant<std::monostate, QWidget*, QLayout*> content;
    int stretch = 1;
};
QBoxLayout* row(std::initializer_list<Item> items, int margin = 0);
QBoxLayout* column(std::initializer_list<Item> items, int margin = 0);
QWidget* panel(QLayout* layout);
/// The control behind a label, which shares its tooltip and gives it a key.
QWidget* labelled(const QString& text, QWidget* control);
/// The window saves and restores every splitter by its name.
QSplitter* splitter(const QString& name, Qt::Orientation orientation,
                    std::initializer_list<std::pair<QWidget*, int>> parts);
QWidget* scrolling(QWidget* content);
void keep_room_while_hidden(QWidget& widget);
/// Sets the tooltip that says in plain words what a control is for.
template <class Widget>
Widget* explained(Widget* widget, const QString& text) {
    widget->setToolTip("<p>" + text.toHtmlEscaped() + "</p>");
    return widget;
}
void clear_layout(QLayout* layout);

/// The look of a Card.
void paint_card(QPainter& painter, const QRect& area, Tone tone, const QPalette& palette);
/// Draws what to do next where there is nothing to show.
void paint_empty_state(QWidget* widget, const QString& text);

}  // namespace ql::ui
