#include "tests/ui/window_test.h"

#include <QAccessible>
#include <QMenuBar>
#include <QTest>

#include <map>

namespace ql::test {

void WindowTest::screen_readers_hear_every_control_and_label() {
    user_->open(source_);
    user_->click_row("Layers", "blocks.0.mlp");
    user_->wait_for_plot("Error histogram");
    int labels = 0;
    for (QWidget* widget : user_->window().centralWidget()->findChildren<QWidget*>()) {
        const QAccessibleInterface* spoken = QAccessible::queryAccessibleInterface(widget);
        if (widget->inherits("QPushButton") || widget->inherits("QLineEdit") || widget->inherits("QTreeView")) {
            QVERIFY2(!spoken->text(QAccessible::Name).isEmpty(), widget->metaObject()->className());
        }
        if (widget->inherits("QComboBox")) QVERIFY(!widget->accessibleName().isEmpty());

        const auto* label = qobject_cast<const QLabel*>(widget);
        if (label == nullptr || label->objectName().isEmpty() || label->text().isEmpty()) continue;
        QCOMPARE(spoken->text(QAccessible::Name), label->text());
        ++labels;
    }
    QVERIFY(labels >= 4);
}

void WindowTest::no_two_controls_share_a_key() {
    user_->open(source_);
    for (const char* page : {"Ctrl+1", "Ctrl+2", "Ctrl+3", "Ctrl+4", "Ctrl+5", "Ctrl+6", "Ctrl+7", "Ctrl+W"}) {
        user_->press(page);
        QStringList texts;
        for (const QAction* menu : user_->window().menuBar()->actions()) texts << menu->text();
        for (const QWidget* widget : user_->window().findChildren<QWidget*>()) {
            if (widget->isVisible()) texts << widget->property("text").toString();
        }

        std::map<QKeySequence, QString> owners;
        for (const QString& text : texts) {
            const QKeySequence key = QKeySequence::mnemonic(text);
            if (!key.isEmpty()) QVERIFY2(owners.emplace(key, text).second, qPrintable(text + " and " + owners[key]));
        }
        QVERIFY(owners.size() > 5);
    }
}

}  // namespace ql::test
