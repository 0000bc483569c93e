#pragma once

#include <QTextBrowser>

namespace ql::ui {

/// Shows the README and the manual, which are compiled in: Windows has no program of its own for Markdown.
class Manual : public QTextBrowser {
public:
    Manual();

    /// Where a heading such as "Merge a LoRA" is on this page, given its anchor "merge-a-lora". -1 if there is none.
    int position_of(const QString& anchor) const;
    void show_contents();
    /// Goes on from the top at the end of the page.
    void find_next(const QString& text);

protected:
    void doSetSource(const QUrl& address, QTextDocument::ResourceType type) override;
    QVariant loadResource(int type, const QUrl& address) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void lay_out_page();
    void load_pictures_again();

    int picture_width_;
};

/// The manual with its buttons, as a window of its own.
QWidget* manual_window(QWidget* parent);

}  // namespace ql::ui
