#pragma once

#include "core/runtime/job.h"

#include <QObject>

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

namespace ql::ui {

/// Runs core jobs on threads of their own, so that no kind of job waits behind another. A newer
/// request cancels the older one, whose results are never delivered. Destruction cancels and waits.
class BackgroundJob : public QObject {
    Q_OBJECT

public:
    /// Hands a function from the job's threads to the window's.
    using Publish = std::function<void(std::function<void()>)>;

    BackgroundJob();
    ~BackgroundJob() override;

    /// `work(context)` or `work(context, publish)` runs in the background, so it captures by value.
    /// `done(result)` runs on the window's thread.
    template <class Work, class Done>
    void start(JobContext context, Work work, Done done) {
        launch(std::move(context),
               [work = std::move(work), done = std::move(done)](const JobContext& running,
                                                                const Publish& publish) -> std::function<void()> {
                   const auto call = [&] {
                       if constexpr (std::is_invocable_v<Work, const JobContext&>) return work(running);
                       else return work(running, publish);
                   };
                   return [done, result = std::make_shared<decltype(call())>(call())] { done(std::move(*result)); };
               });
    }

    /// Forgets the job at once.
    void cancel();
    /// Asks the job to stop, and still reports how it ended.
    void interrupt();
    bool running() const { return running_; }

signals:
    void running_changed(bool running);
    void progressed(const ql::Progress& progress);
    void failed(const ql::Error& error);
    /// Carries nothing, so that all data crosses threads under our mutex, which ThreadSanitizer can see.
    void inbox_filled(QPrivateSignal);

private:
    using Body = std::function<std::function<void()>(const JobContext&, const Publish&)>;
    struct Run {
        std::atomic<bool> ended{false};
        std::jthread thread;
    };

    void launch(JobContext context, Body body);
    void post(std::uint64_t generation, std::function<void()> call);
    void deliver();
    void set_running(bool running);

    std::uint64_t generation_ = 0;
    bool running_ = false;
    std::mutex mutex_;
    std::vector<std::pair<std::uint64_t, std::function<void()>>> inbox_;
    std::list<Run> runs_;
};

}  // namespace ql::ui
