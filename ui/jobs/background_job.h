#pragma once

#include "core/runtime/job.h"
#include "ui/jobs/background_thread.h"

#include <QObject>

#include <mutex>
#include <optional>

namespace ql::ui {

/// Runs one kind of job on a thread of its own, so that no kind waits behind another. One request runs and at most one
/// waits. A newer request stops the first and replaces the second, and their results are never delivered.
/// Destruction cancels and waits.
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
    struct Request {
        std::uint64_t generation;
        JobContext context;
        Body body;
    };

    void launch(JobContext context, Body body);
    void run_waiting();
    void post(std::uint64_t generation, std::function<void()> call);
    void deliver();
    void set_running(bool running);

    std::uint64_t generation_ = 0;
    bool running_ = false;
    std::stop_source stop_;  ///< Of the newest request.

    std::mutex mutex_;  ///< For the next two.
    std::optional<Request> waiting_;
    std::vector<std::pair<std::uint64_t, std::function<void()>>> inbox_;

    BackgroundThread thread_;  ///< Last, so that it ends before what it uses.
};

}  // namespace ql::ui
