#include "ui/pages/start_page.h"

#include "ui/text.h"
#include "ui/widgets/parts.h"

namespace ql::ui {

StartPage::StartPage(Session& session)
    : session_(session),
      recent_(named(new QListWidget, "Recent files")),
      recent_section_(panel(column({heading("Recent", 1), recent_}))) {
    auto* icon = new QLabel;
    icon->setPixmap(application_icon().pixmap(QSize(88, 88), devicePixelRatioF()));
    QBoxLayout* title = column({{},
                                heading("Quantlens", 2.4),
                                hint("Make the best file for your card, or find out which download is best."),
                                {}});
    QBoxLayout* actions = row({button("&Open a model…", this, [this] { emit open_requested(); }),
                               button("&Compare downloads", this, [this] { emit compare_requested(); }),
                               button("&List my models", this, [this] { emit library_requested(); }),
                               button("Open a &demo checkpoint", this, [&session] { session.open_demo(); })});
    QLabel* drop = hint("Or drop a model's file or folder here. Drop several files to compare them.");
    QWidget* content = panel(column({row({icon, {title, 1}}), actions, drop, recent_section_}));
    content->layout()->setSpacing(18);
    content->setFixedWidth(720);
    for (QPushButton* action : content->findChildren<QPushButton*>()) action->setMinimumHeight(40);
    recent_->setTextElideMode(Qt::ElideMiddle);
    recent_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    recent_->setSpacing(2);
    setLayout(column({{}, row({{}, content, {}}), {}}));
    const auto open = [this](const QListWidgetItem* item) { session_.open(sources_.at(recent_->row(item))); };
    connect(recent_, &QListWidget::itemActivated, this, open);
    connect(recent_, &QListWidget::itemClicked, this, open);
}

void StartPage::showEvent(QShowEvent* /*event*/) {
    recent_->clear();
    sources_ = session_.settings().recent_sources();
    for (const Source& source : sources_) recent_->addItem(source_with_folder(source));
    recent_->setFixedHeight(8 + (recent_->count() * (recent_->sizeHintForRow(0) + 4)));
    recent_section_->setVisible(recent_->count() > 0);
}

}  // namespace ql::ui
