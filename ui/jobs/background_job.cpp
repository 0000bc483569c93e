#include "ui/jobs/background_job.h"

#include "core/os/system.h"

namespace ql::ui {

BackgroundJob::BackgroundJob() {
    connect(this, &BackgroundJob::inbox_filled, this, &BackgroundJob::deliver, Qt::QueuedConnection);
}

BackgroundJob::~BackgroundJob() {
    interrupt();
    runs_.clear();
}

void BackgroundJob::interrupt() {
    for (Run& run : runs_) run.thread.request_stop();
}

void BackgroundJob::cancel() {
    ++generation_;
    interrupt();
    set_running(false);
}

void BackgroundJob::set_running(bool running) {
    if (std::exchange(running_, running) != running) emit running_changed(running);
}

void BackgroundJob::launch(JobContext context, Body body) {
    interrupt();
    runs_.remove_if([](const Run& run) { return run.ended.load(); });
    Run& run = runs_.emplace_back();
    run.thread = std::jthread([this, &run, generation = ++generation_, context = std::move(context),
                               body = std::move(body)](const std::stop_token& stop) mutable {
        os::lower_thread_priority();
        const Publish publish = [&](std::function<void()> call) { post(generation, std::move(call)); };
        context.stop = stop;
        context.on_progress = [&](const Progress& progress) {
            publish([this, progress] { emit progressed(progress); });
        };
        std::function<void()> ending;
        try {
            ending = body(context, publish);
        } catch (const std::exception&) {
            ending = [this, error = current_error()] { emit failed(error); };
        }
        // What the job captured may hold a whole checkpoint, which is best freed off the window's thread.
        body = nullptr;
        publish([this, ending = std::move(ending)] {
            set_running(false);
            ending();
        });
        run.ended = true;
    });
    set_running(true);
}

void BackgroundJob::post(std::uint64_t generation, std::function<void()> call) {
    const std::scoped_lock lock(mutex_);
    inbox_.emplace_back(generation, std::move(call));
    // One event serves all that gathers before the window gets to it.
    if (inbox_.size() == 1) emit inbox_filled({});
}

void BackgroundJob::deliver() {
    decltype(inbox_) calls;
    {
        const std::scoped_lock lock(mutex_);
        calls.swap(inbox_);
    }
    for (const auto& [generation, call] : calls) {
        if (generation == generation_) call();
    }
}

}  // namespace ql::ui
