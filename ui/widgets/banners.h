#pragma once

#include "ui/session.h"
#include "ui/widgets/parts.h"

#include <QProgressBar>

namespace ql::ui {

/// A strip of fixed height that shows one message at a time, over whatever else has its place.
/// Errors and warnings stay until dismissed, and wait under newer ones; good news leaves by itself unless it has a
/// button.
class BannerArea : public QWidget {
public:
    explicit BannerArea(QWidget* when_idle);
    void show_notice(const Notice& notice);
    void dismiss_newest();
    void dismiss_those_about_file();
    void dismiss_failure_of(ConversionQueue::Id job);

private:
    struct Banner {
        QWidget* widget;
        QPushButton* dismiss;
        Notice notice;
    };

    void dismiss_where(const std::function<bool(const Banner&)>& test);
    void dismiss(const QWidget* widget);
    void show_newest();

    QWidget* messages_;
    QTimer passing_;               ///< Runs while good news is on show.
    std::vector<Banner> banners_;  ///< The one on show is the last.
};

/// A job's progress with Cancel, shown only once it has begun to read. It keeps its room while hidden.
class JobBar : public QWidget {
public:
    explicit JobBar(BackgroundJob& job);
    JobBar(const BackgroundJob& job, std::function<void()> cancel);
};

QProgressBar* progress_bar();
void show_progress(QProgressBar* bar, const Progress& progress);

}  // namespace ql::ui
