#pragma once

#include <QTextBrowser>

namespace ql::ui {

/// Shows the README and the manual, which are compiled in: Windows has no program of its own for Markdown.
class Manual : public QTextBrowser {
public:
    explicit Manual(QWidget* parent);

    /// Where a heading such as "Merge a LoRA" is on this page, given its anchor "merge-a-lora". -1 if there is none.
    int position_of(const QString& anchor) const;

protected:
    void doSetSource(const QUrl& address, QTextDocument::ResourceType type) override;
    QVariant loadResource(int type, const QUrl& address) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    void lay_out_page();
};

}  // namespace ql::ui
