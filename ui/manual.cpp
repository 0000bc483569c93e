#include "ui/manual.h"

#include "ui/widgets/parts.h"

#include <QAbstractTextDocumentLayout>
#include <QLineEdit>
#include <QRegularExpression>
#include <QScrollBar>
#include <QTextBlock>
#include <QTextTable>

#include <algorithm>
#include <utility>

namespace ql::ui {
namespace {

constexpr int kPictureWidth = 860;
constexpr int kPageMargin = 20;

/// As GitHub makes it, since the pages are read there too.
QString anchor_of(const QTextBlock& heading) {
    static const QRegularExpression punctuation(R"([^\w -])");
    return heading.text().toLower().remove(punctuation).replace(' ', '-');
}

}  // namespace

Manual::Manual() : picture_width_(kPictureWidth) {
    set_name(*this, "Manual");
    setOpenExternalLinks(true);
    connect(this, &QTextBrowser::sourceChanged, this, &Manual::lay_out_page);
    setSource(QUrl("qrc:/manual/README.md"));
}

void Manual::show_contents() { setSource(QUrl("qrc:/manual/README.md#manual")); }

void Manual::find_next(const QString& text) {
    if (find(text)) return;
    const QTextCursor first = document()->find(text);
    if (!first.isNull()) setTextCursor(first);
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
    QVariant bytes = QTextBrowser::loadResource(type, address);
    if (type != QTextDocument::ImageResource) return bytes;
    QImage picture = QImage::fromData(bytes.toByteArray())
                         .scaledToWidth(qRound(picture_width_ * devicePixelRatio()), Qt::SmoothTransformation);
    picture.setDevicePixelRatio(devicePixelRatio());
    return picture;
}

void Manual::resizeEvent(QResizeEvent* event) {
    QTextBrowser::resizeEvent(event);
    // The scroll bar is counted even while hidden, or it would come and go with the pictures' height.
    const int room = contentsRect().width() - verticalScrollBar()->sizeHint().width() - (2 * kPageMargin);
    const int fitting = std::clamp(room, 1, kPictureWidth);
    if (std::exchange(picture_width_, fitting) != fitting) load_pictures_again();
}

void Manual::load_pictures_again() {
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) {
        for (const QTextLayout::FormatRange& range : block.textFormats()) {
            if (!range.format.isImageFormat()) continue;
            const QUrl address = document()->baseUrl().resolved(QUrl(range.format.toImageFormat().name()));
            document()->addResource(QTextDocument::ImageResource, address,
                                    loadResource(QTextDocument::ImageResource, address));
            document()->markContentsDirty(block.position(), block.length());
        }
    }
}

/// Qt's defaults leave no room around headings and in tables, and do not set examples apart.
void Manual::lay_out_page() {
    document()->setDocumentMargin(kPageMargin);
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) {
        QTextBlockFormat format = block.blockFormat();
        if (format.headingLevel() > 1) format.setTopMargin(20);
        if (format.hasProperty(QTextFormat::BlockCodeLanguage)) format.setBackground(QColor(128, 128, 128, 36));
        if (format != block.blockFormat()) QTextCursor(block).setBlockFormat(format);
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

QWidget* manual_window(QWidget* parent) {
    auto* manual = new Manual;
    QPushButton* back = button("&Back", manual, [manual] { manual->backward(); });
    back->setEnabled(false);
    QObject::connect(manual, &Manual::backwardAvailable, back, &QWidget::setEnabled);
    auto* search = named(new QLineEdit, "Find on this page");
    search->setPlaceholderText("Find on this page");
    QObject::connect(search, &QLineEdit::returnPressed, manual, [=] { manual->find_next(search->text()); });

    QBoxLayout* buttons = row({back, button("&Contents", manual, [manual] { manual->show_contents(); }), {search, 1}});
    QWidget* window = panel(column({buttons, {manual, 1}}, 6));
    window->setParent(parent, Qt::Window);
    window->setWindowTitle("Quantlens manual");
    window->resize(kPictureWidth + 90, 680);
    manual->setFocus();
    return window;
}

}  // namespace ql::ui
