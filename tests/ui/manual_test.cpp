#include "ui/manual.h"
#include "tests/ui/window_test.h"

#include <QAbstractTextDocumentLayout>
#include <QDirIterator>
#include <QScrollBar>
#include <QTest>
#include <QTextBlock>

namespace ql::test {
namespace {

/// The links and pictures of the page on show.
QList<QUrl> targets_in(const ui::Manual& manual) {
    QList<QUrl> targets;
    for (QTextBlock block = manual.document()->begin(); block.isValid(); block = block.next()) {
        for (const QTextLayout::FormatRange& range : block.textFormats()) {
            const QTextCharFormat& format = range.format;
            const QUrl target(format.isImageFormat() ? format.toImageFormat().name() : format.anchorHref());
            if (!target.isEmpty() && target.isRelative()) targets << manual.source().resolved(target);
        }
    }
    return targets;
}

}  // namespace

void WindowTest::the_manual_opens_and_follows_a_link() {
    user_->trigger("Manual");
    auto& manual = user_->find<ui::Manual>("Manual");
    QVERIFY(manual.toPlainText().startsWith("Quantlens"));

    manual.setSource(QUrl("docs/window.md#keys"));
    QCOMPARE(manual.source().fileName(), "window.md");
    QVERIFY(manual.verticalScrollBar()->value() > 0);
    for (int search = 0; search < 2; ++search) manual.find_next("open this manual");
    QCOMPARE(manual.textCursor().selectedText(), "Open this manual");
    user_->click("Back");
    QCOMPARE(manual.source().fileName(), "README.md");
    QVERIFY(manual.document()->findBlock(manual.position_of("limits")).blockFormat().topMargin() >= 20);
}

void WindowTest::the_pictures_of_the_manual_follow_its_width() {
    ui::Manual manual;
    manual.show();
    const auto picture_width = [&] {
        const QTextBlock block = manual.document()->find(QString(QChar::ObjectReplacementCharacter)).block();
        // Asking for its place lays the block out.
        manual.document()->documentLayout()->blockBoundingRect(block);
        return block.layout()->lineAt(0).naturalTextWidth();
    };
    for (const int width : {500, 800, 600}) {
        manual.resize(width, 400);
        QTRY_VERIFY(picture_width() < manual.viewport()->width() && picture_width() > width - 100);
        for (const char* page : {"qrc:/manual/docs/window.md", "qrc:/manual/README.md"}) {
            manual.setSource(QUrl(page));
            QVERIFY2(picture_width() < manual.viewport()->width() && picture_width() > width - 100, page);
        }
    }
}

void WindowTest::every_link_of_the_manual_leads_somewhere() {
    ui::Manual manual;
    QList<QUrl> targets;
    QStringList pages;
    for (QDirIterator files(":/manual", {"*.md"}, QDir::Files, QDirIterator::Subdirectories); files.hasNext();) {
        pages << files.next();
        manual.setSource(QUrl("qrc" + pages.back()));
        targets << targets_in(manual);
    }

    for (const QUrl& target : targets) {
        QVERIFY2(QFile::exists(":" + target.path()), qPrintable(target.toString()));
        pages.removeAll(":" + target.path());
        if (!target.hasFragment()) continue;
        manual.setSource(target.adjusted(QUrl::RemoveFragment));
        QVERIFY2(manual.position_of(target.fragment()) >= 0, qPrintable(target.toString()));
    }
    QCOMPARE(pages, QStringList{":/manual/README.md"});
}

}  // namespace ql::test
