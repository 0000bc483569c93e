#include "ui/manual.h"

#include "ui/widgets/parts.h"

#include <QAbstractTextDocumentLayout>
#include <QKeyEvent>
#include <QRegularExpression>
#include <QScrollBar>
#include <QTextBlock>
#include <QTextTable>

namespace ql::ui {
namespace {

constexpr int kPictureWidth = 860;

/// As GitHub makes it, since the pages are read there too.
QString anchor_of(const QTextBlock& heading) {
    static const QRegularExpression punctuation(R"([^\w -])");
    return heading.text().toLower().remove(punctuation).replace(' ', '-');
}

}  // namespace

Manual::Manual(QWidget* parent) : QTextBrowser(parent) {
    set_name(*this, "Manual");
    setWindowFlag(Qt::Window);
    setWindowTitle("Quantlens manual (Backspace goes back, and Home to the contents)");
    setOpenExternalLinks(true);
    resize(kPictureWidth + 80, 680);
    connect(this, &QTextBrowser::sourceChanged, this, &Manual::lay_out_page);
    setSource(QUrl("qrc:/manual/README.md"));
}

int Manual::position_of(const QString& anchor) const {
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) {
        if (block.blockFormat().headingLevel() > 0 && anchor_of(block) == anchor) return block.position();
    }
    return -1;
}

void Manual::doSetSource(const QUrl& address, QTextDocument::ResourceType /*type*/) {
    QTextBrowser::doSetSource(address, QTextDocument::MarkdownResource);
    // Qt's Markdown gives headings no anchors.
    const int position = position_of(address.fragment());
    if (position < 0) return;
    const QRectF heading = document()->documentLayout()->blockBoundingRect(document()->findBlock(position));
    verticalScrollBar()->setValue(static_cast<int>(heading.top()));
}

QVariant Manual::loadResource(int type, const QUrl& address) {
    const QVariant bytes = QTextBrowser::loadResource(type, address);
    if (type != QTextDocument::ImageResource) return bytes;
    QImage picture = QImage::fromData(bytes.toByteArray())
                         .scaledToWidth(qRound(kPictureWidth * devicePixelRatio()), Qt::SmoothTransformation);
    picture.setDevicePixelRatio(devicePixelRatio());
    return picture;
}

void Manual::keyPressEvent(QKeyEvent* event) {
    if (event->key() == Qt::Key_Backspace) backward();
    else if (event->key() == Qt::Key_Home) setSource(QUrl("qrc:/manual/README.md#manual"));
    else if (event->key() == Qt::Key_Escape) close();
    else QTextBrowser::keyPressEvent(event);
}

/// Qt's defaults leave no room around headings and in tables.
void Manual::lay_out_page() {
    document()->setDocumentMargin(20);
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) {
        QTextBlockFormat format = block.blockFormat();
        if (format.headingLevel() < 2) continue;
        format.setTopMargin(20);
        QTextCursor(block).setBlockFormat(format);
    }
    for (QTextFrame* frame : document()->rootFrame()->childFrames()) {
        auto* table = qobject_cast<QTextTable*>(frame);
        if (table == nullptr) continue;
        QTextTableFormat format = table->format();
        format.setBorderCollapse(true);
        format.setCellPadding(4);
        table->setFormat(format);
    }
}

}  // namespace ql::ui
