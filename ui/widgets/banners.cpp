#include "ui/widgets/banners.h"

#include <QGridLayout>
#include <algorithm>
#include "ui/text.h"
#include "ui/widgets/text_box.h"

namespace ql::ui {
namespace {

constexpr std::size_t kMostBanners = 9;
constexpr int kProgressSteps = 1000;

}  // namespace

BannerArea::BannerArea(QWidget* when_idle) : messages_(named(panel(column({})), "Messages")) {
    auto* place = new QGridLayout(this);
    place->setContentsMargins({});
    place->addWidget(when_idle, 0, 0);
    place->addWidget(messages_, 0, 0);
    messages_->setAutoFillBackground(true);
    messages_->hide();
    setFixedHeight((2 * fontMetrics().lineSpacing()) + 12);
}

void BannerArea::show_notice(const Notice& notice) {
    const auto is_passing = [](const Notice& any) { return any.tone <= Tone::Info; };
    dismiss_where(
        [&](const Banner& earlier) { return earlier.notice.text == notice.text || is_passing(earlier.notice); });
    if (banners_.size() == kMostBanners) dismiss(banners_.front().widget);

    auto* card = new Card(notice.tone);
    card->setAccessibleName(notice.text);
    auto* text = new TextBox("Message", 2);
    text->set_text(notice.text);
    QBoxLayout* line = row({{text, 1}});
    line->setContentsMargins(12, 0, 4, 0);
    for (const Offer& offer : notice.offers) {
        line->addWidget(button(offer.text, card, [this, card, action = offer.action] {
            dismiss(card);
            action();
        }));
    }
    QPushButton* dismiss_button = button("Dismiss", card, [this, card] { dismiss(card); });
    line->addWidget(dismiss_button);
    card->setLayout(line);
    messages_->layout()->addWidget(card);
    if (is_passing(notice)) QTimer::singleShot(8000, card, [this, card] { dismiss(card); });

    // A warning must not hide an error. And whoever is about to press a button must not get that of the next message.
    auto place = banners_.end();
    while (place != banners_.begin() && notice.tone == Tone::Warning && std::prev(place)->notice.tone == Tone::Error)
        --place;
    if (place == banners_.end() && !banners_.empty() && underMouse()) --place;
    banners_.insert(place, {card, dismiss_button, notice});
    show_newest();
}

void BannerArea::dismiss_newest() {
    if (!banners_.empty()) dismiss(banners_.back().widget);
}

void BannerArea::dismiss_those_about_file() {
    dismiss_where([](const Banner& banner) { return banner.notice.is_about_open_file; });
}

void BannerArea::dismiss(const QWidget* widget) {
    dismiss_where([widget](const Banner& banner) { return banner.widget == widget; });
}

void BannerArea::dismiss_where(const std::function<bool(const Banner&)>& test) {
    for (const Banner& banner : banners_) {
        if (!test(banner)) continue;
        banner.widget->hide();
        banner.widget->deleteLater();
    }
    std::erase_if(banners_, test);
    show_newest();
}

void BannerArea::show_newest() {
    for (const Banner& banner : banners_) banner.widget->setVisible(&banner == &banners_.back());
    messages_->setVisible(!banners_.empty());
    if (banners_.empty()) return;

    QPushButton* dismiss_button = banners_.back().dismiss;
    dismiss_button->setFixedWidth(fontMetrics().horizontalAdvance("Dismiss (9 more)") + 20);
    dismiss_button->setText(banners_.size() == 1 ? "Dismiss" : QString("Dismiss (%1 more)").arg(banners_.size() - 1));
}

QProgressBar* progress_bar() {
    auto* bar = named(new QProgressBar, "Progress");
    bar->setRange(0, kProgressSteps);
    bar->setFixedWidth(110);
    return bar;
}

void show_progress(QProgressBar* bar, const Progress& progress) {
    bar->setValue(static_cast<int>(progress.share() * kProgressSteps));
}

JobBar::JobBar(BackgroundJob& job) : JobBar(job, [&job] { job.cancel(); }) {}

JobBar::JobBar(const BackgroundJob& job, std::function<void()> cancel) {
    QProgressBar* bar = progress_bar();
    QPushButton* cancel_button = button("Cancel", this, std::move(cancel));
    QLabel* pace = named(new ElidedLabel, "Pace");
    setLayout(row({bar, {pace, 1}, cancel_button}));
    keep_room_while_hidden(*this);
    hide();

    // A job that finds all its figures in the cache never reports progress, and so does not flicker.
    connect(&job, &BackgroundJob::running_changed, this, &QWidget::hide);
    connect(&job, &BackgroundJob::progressed, this, [=, this](const Progress& progress) {
        show_progress(bar, progress);
        pace->setText(qt(progress.activity + " " + progress.pace_text()));
        show();
    });
}

}  // namespace ql::ui
