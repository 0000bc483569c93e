#include "ui/widgets/banners.h"

#include "ui/text.h"
#include "ui/widgets/text_box.h"

#include <QGridLayout>

#include <algorithm>

namespace ql::ui {
namespace {

constexpr std::size_t kMostBanners = 9;
constexpr int kProgressSteps = 1000;

bool is_passing(const Notice& notice) { return notice.tone <= Tone::Info && notice.offers.empty(); }

}  // namespace

BannerArea::BannerArea(QWidget* when_idle) : messages_(named(panel(column({})), "Messages")) {
    auto* place = new QGridLayout(this);
    place->setContentsMargins({});
    place->addWidget(when_idle, 0, 0);
    place->addWidget(messages_, 0, 0);
    messages_->setAutoFillBackground(true);
    messages_->hide();
    passing_.setInterval(8000);
    connect(&passing_, &QTimer::timeout, this, [this] {
        if (!underMouse()) dismiss_newest();
    });
    setFixedHeight((2 * fontMetrics().lineSpacing()) + 12);
}

void BannerArea::show_notice(const Notice& notice) {
    // Whoever is about to press a button of one message must not get that of the next.
    const QWidget* aimed_at = underMouse() && !banners_.empty() ? banners_.back().widget : nullptr;
    dismiss_where([&](const Banner& earlier) {
        return earlier.widget != aimed_at && (earlier.notice.text == notice.text || is_passing(earlier.notice));
    });
    if (aimed_at != nullptr && banners_.back().notice.text == notice.text) return;
    if (banners_.size() == kMostBanners) {
        const auto mildest = std::ranges::min_element(banners_.begin(), banners_.end() - 1, {},
                                                      [](const Banner& banner) { return banner.notice.tone; });
        dismiss(mildest->widget);
    }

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

    // A warning must not hide an error.
    auto place = banners_.end();
    while (place != banners_.begin() && notice.tone == Tone::Warning && std::prev(place)->notice.tone == Tone::Error)
        --place;
    if (place == banners_.end() && aimed_at != nullptr) --place;
    banners_.insert(place, {card, dismiss_button, notice});
    show_newest();
}

void BannerArea::dismiss_newest() {
    if (!banners_.empty()) dismiss(banners_.back().widget);
}

void BannerArea::dismiss_those_about_file() {
    dismiss_where([](const Banner& banner) { return banner.notice.is_about_open_file; });
}

void BannerArea::dismiss_failure_of(ConversionQueue::Id job) {
    dismiss_where([job](const Banner& banner) { return std::ranges::count(banner.notice.failed_jobs, job) > 0; });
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
    passing_.stop();
    if (banners_.empty()) return;

    if (is_passing(banners_.back().notice)) passing_.start();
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
