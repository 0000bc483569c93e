#pragma once

#include <QLabel>
#include <QPushButton>

namespace ql::ui {

/// Room for a fixed number of lines, so that a longer text moves nothing. The rest is behind a button.
class TextBox : public QWidget {
public:
    /// The name is that of its label.
    TextBox(const QString& name, int lines);

    void set_text(const QString& text);
    /// In the colour of a hint.
    TextBox* quiet();

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void fit_text();

    QLabel* label_;
    QPushButton* more_;
};

}  // namespace ql::ui
