#include "ui/jobs/background_job.h"

namespace ql::ui {

BackgroundJob::BackgroundJob() {
    connect(this, &BackgroundJob::inbox_filled, this, &BackgroundJob::deliver, Qt::QueuedConnection);
}

BackgroundJob::~BackgroundJob() { interrupt(); }

void BackgroundJob::interrupt() { stop_.request_stop(); }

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
    stop_ = {};
    context.stop = stop_.get_token();
    {
        const std::scoped_lock lock(mutex_);
        if (!waiting_) thread_.post([this] { run_waiting(); });
        waiting_ = {++generation_, std::move(context), std::move(body)};
    }
    set_running(true);
}

void BackgroundJob::run_waiting() {
    std::unique_lock lock(mutex_);
    Request request = std::exchange(waiting_, std::nullopt).value();
    lock.unlock();

    const Publish publish = [&](std::function<void()> call) { post(request.generation, std::move(call)); };
    request.context.on_progress = [&](const Progress& progress) {
        publish([this, progress] { emit progressed(progress); });
    };
    std::function<void()> ending;
    try {
        throw_if_stopped(request.context.stop);
        ending = request.body(request.context, publish);
    } catch (const std::exception&) {
        ending = [this, error = current_error()] { emit failed(error); };
    }

    // Once the window hears of the end, the job must hold no file.
    request.body = nullptr;
    publish([this, ending = std::move(ending)] {
        set_running(false);
        ending();
    });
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
