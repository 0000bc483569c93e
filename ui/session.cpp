#include "ui/session.h"

#include "core/container/output_file.h"
#include "core/container/report_file.h"
#include "core/jobs/demo.h"
#include "core/plan/resolve.h"
#include "core/request/source.h"
#include "ui/text.h"

#include <QDesktopServices>
#include <QStandardPaths>
#include <QUrl>

namespace ql::ui {

Session::Session() : draft_(settings_.first_request(), [this] { return context(); }) {
    connect(&draft_, &ConversionDraft::fit_failed, this, &Session::report);
    connect(&draft_, &ConversionDraft::measured_on, this, &Session::report_fallback);
    connect(&draft_, &ConversionDraft::request_changed, this,
            [this] { settings_.remember(draft_.request().input.selection); });
    report_failures(opening_);
    report_failures(layers_.measuring());
    connect(&layers_, &LayerModel::measured, this,
            [this](const QString&, const DeviceUse& device) { report_fallback(device); });
    connect(&opening_, &BackgroundJob::running_changed, this, &Session::announce_waiting);
    connect(&opening_, &BackgroundJob::running_changed, this, &Session::opening_changed);
    connect(&opening_, &BackgroundJob::failed, this, [this] {
        wanted_.reset();
        emit opening_changed();
    });
    connect(&poll_timer_, &QTimer::timeout, this, &Session::poll_files);
    connect(&queue_, &ConversionQueue::ended, this, &Session::report_ended);
    poll_timer_.start(700);
}

void Session::open(const Source& source, const std::function<void()>& then) {
    open_file([source](const JobContext&) { return source; }, then);
}

void Session::open_demo() {
    const auto write = [](const JobContext& context) {
        const Path folder = path_of(QStandardPaths::writableLocation(QStandardPaths::CacheLocation)) / "demo";
        return Source{write_demo(folder, context)};
    };
    open_file(write, {});
}

void Session::open_file(std::function<Source(const JobContext&)> locate, const std::function<void()>& then) {
    wanted_.reset();
    start_opening(std::move(locate), [this, then] {
        settings_.remember(source_.model_alone());
        emit file_opened();
        if (then) then();
    });
    emit opening_changed();
}

void Session::change_source(const std::function<void(Source&)>& change) {
    // A change that was meant for the open file must not call off the opening of the next.
    if (checkpoint_ && (wanted_ || !opening())) {
        Source source = wanted_source();
        change(source);
        wanted_ = source;
        start_opening([source](const JobContext&) { return source; }, [] {});
    }
    emit opening_changed();
}

void Session::start_opening(std::function<Source(const JobContext&)> locate, std::function<void()> then) {
    struct Listed {
        OpenedSource opened;
        LayerModel::Listing listing;
    };
    opening_.start(
        {},
        [locate = std::move(locate), cache = measurements_](const JobContext& context) {
            OpenedSource opened = open_for_comfyui(locate(context), context);
            opened.checkpoint = released_in_background(opened.checkpoint);
            return Listed{opened, LayerModel::list(opened.checkpoint, *cache)};
        },
        [this, then = std::move(then)](Listed listed) {
            set_open(std::move(listed.opened), std::move(listed.listing));
            then();
        });
}

void Session::close() {
    opening_.cancel();
    set_open({}, LayerModel::no_file());
    emit file_opened();
}

void Session::set_open(OpenedSource opened, LayerModel::Listing listing) {
    wanted_.reset();
    source_ = std::move(opened.source);
    choices_ = std::move(opened.choices);
    checkpoint_ = std::move(opened.checkpoint);
    if (!opened.renaming_problem.empty())
        emit noticed({Tone::Warning, "The tensors keep their own names. " + shown(opened.renaming_problem)});
    layers_.show_file(std::move(listing));
    if (checkpoint_) watch(this, {checkpoint_}, [this, source = source_] { open(source); });
    else watch(this, {});

    draft_.use_source(source_, checkpoint_);
    draft_.edit("pins of missing layers",
                [&](ConvertRequest& request) { drop_unknown_pins(request.input.selection.pins); });
    if (layer() == nullptr) selection_.clear();
    emit checkpoint_changed();
}

void Session::drop_unknown_pins(Pins& pins) {
    std::vector<std::string> unknown;
    for (const auto& [name, pin] : pins) {
        if (checkpoint_ && layer_named(*checkpoint_, name) == nullptr) unknown.push_back(name);
    }
    if (unknown.empty()) return;

    for (const std::string& name : unknown) pins.erase(name);
    emit noticed({Tone::Warning, shown(fmt::format("The file has no layer named {}, so {} dropped.", list_some(unknown),
                                                   unknown.size() == 1 ? "that pin was" : "those pins were"))});
}

void Session::edit_conversion(const ConvertRequest& request) {
    open(request.input.source, [this, request] {
        ConvertRequest editable = request;
        drop_unknown_pins(editable.input.selection.pins);
        draft_.set(editable, "job taken from the queue");
        emit draft_requested();
    });
}

const Layer* Session::layer() const { return checkpoint_ ? layer_named(*checkpoint_, selection_.current()) : nullptr; }

void Session::find_devices(std::function<std::vector<Device>()> list) {
    finding_devices_.start(
        {}, [list = std::move(list)](const JobContext&) { return list(); },
        [this](std::vector<Device> found) {
            devices_ = std::move(found);
            emit devices_changed();
            if (machine_.card) return;
            machine_.card = detect_card(devices_);
            if (machine_.card) emit machine_changed();
        });
}

void Session::set_machine(const Machine& machine) {
    if (std::exchange(machine_, machine) == machine) return;
    settings_.remember(machine);
    emit machine_changed();
}

JobContext Session::context() const {
    JobContext context{.measurements = measurements_};
    choose_device(context, devices_, device_);
    return context;
}

void Session::enqueue(Order order) {
    const QString name = file_name(order.destination());
    if (queue_.add(std::move(order), context())) return;
    emit noticed({Tone::Warning, "A job for " + name + " is in the queue already. Cancel it, or choose another name."});
}

void Session::enqueue(const std::shared_ptr<const BatchPlan>& batch) {
    const std::vector<std::string> queued = queue_.add(batch, context());
    if (!queued.empty())
        emit noticed({Tone::Warning, "The queue has jobs for " + shown(list_some(queued)) + " already."});
}

void Session::report_batch(const BatchPlan& batch) {
    std::optional<std::vector<JobOutcome>> outcomes = queue_.outcomes_of(batch);
    if (!outcomes) return;
    for (const BatchJob& job : batch.jobs) {
        if (job.obstacle) outcomes->push_back({.failure = job.obstacle});
    }
    const auto show_folder = [folder = batch.folder] {
        QDesktopServices::openUrl(QUrl::fromLocalFile(qt_path(folder)));
    };
    const std::string note = card_note(*outcomes);
    Notice notice{is_whole(*outcomes) ? Tone::Good : Tone::Warning,
                  shown(fmt::format("The batch has ended: {} {}", outcome_summary(*outcomes), note)),
                  note.empty() ? Offers() : Offers{{"Show the folder", show_folder}}};
    for (const ConversionQueue::Entry& job : queue_.entries()) {
        if (job.batch.get() == &batch && job.state != ConversionQueue::State::Done)
            notice.failed_jobs.push_back(job.id);
    }
    emit noticed(notice);
}

void Session::report_ended(const ConversionQueue::Entry& job) {
    if (job.state == ConversionQueue::State::Failed) report_failed(job);
    if (job.batch) report_batch(*job.batch);
    // The job may have taken up space.
    draft_.check_destination();
    if (job.state != ConversionQueue::State::Done) return;

    report_fallback(job.summary->result.device);
    const std::vector<std::string> warnings = job.unseen_warnings();
    if (!warnings.empty())
        emit noticed({Tone::Warning, file_name(job.outline.destination) + ": " + shown_lines(warnings)});
}

void Session::report_failed(const ConversionQueue::Entry& job) {
    QString text = shown(job.failure->what());
    if (job.order.destination().empty()) text.prepend("Converting " + source_name(job.order.source()) + " failed: ");
    // Two sources can have one suggested name.
    for (const ConversionQueue::Entry& other : queue_.entries()) {
        const bool wrote_it =
            other.summary && other.summary->written && other.summary->written == job.outline.found_there;
        if (wrote_it && job.failure->code() == ErrorCode::Exists)
            text += ". It was just made from " + source_name(other.order.source()) + ".";
    }
    emit noticed({.tone = Tone::Error, .text = text, .offers = offers_for_failed(job), .failed_jobs = {job.id}});

    // The cause may be a recipe or a reference that has changed.
    if (job.failure->code() == ErrorCode::Refused) draft_.reread_files();
}

/// The job may be about another file than the open one, so its remedies change the job itself.
Offers Session::offers_for_failed(const ConversionQueue::Entry& job) {
    Offers offers;
    for (const Remedy& remedy : job.failure->remedies()) {
        const RemedyButton button = button_for(remedy);
        if (queue_.can_retry(job.id, remedy))
            offers.push_back({button.text + " and retry", [this, job, remedy] { retry(job, remedy); }});
        else if (button.place == RemedyPlace::MainWindow) offers.push_back(offers_for({remedy}).front());
    }
    // Its plan no longer holds, so a retry would be refused too.
    if (job.batch && job.failure->code() == ErrorCode::Refused)
        offers.push_back({"Plan the batch again", [this] { emit batch_page_requested(); }});
    return offers;
}

void Session::retry(const ConversionQueue::Entry& job, const std::optional<Remedy>& remedy) {
    // The job's row is about to change.
    const Order order = job.order;
    const ConversionQueue::Id id = job.id;
    if (!queue_.retry(id, context(), remedy)) {
        emit noticed({Tone::Warning, "That job has been cleared since, or the queue has another for the same file."});
        return;
    }
    emit retried(id);
    // The plan on show should go on describing the file that is written from it.
    const auto* request = std::get_if<ConvertRequest>(&order.request);
    const bool is_on_show = request != nullptr && request->input == draft_.request().input;
    if (is_on_show && remedy && button_for(*remedy).place == RemedyPlace::LayersPage) draft_.apply(*remedy);
}

Offers Session::offers_for(const Remedies& remedies) {
    Offers offers;
    for (const Remedy& remedy : remedies) {
        const RemedyButton button = button_for(remedy);
        if (button.place != RemedyPlace::LayersPage && button.place != RemedyPlace::MainWindow) continue;

        // A banner can outlast the file that it is about, and must not change the options of the next.
        const auto choose = [this, remedy, place = button.place, meant = std::weak_ptr(checkpoint_)] {
            if (place == RemedyPlace::MainWindow || (checkpoint_ && meant.lock() == checkpoint_))
                emit remedy_chosen(remedy);
            else emit noticed({Tone::Warning, "That was about a file which is no longer open."});
        };
        offers.push_back({button.text, choose});
    }
    return offers;
}

void Session::report_failures(const BackgroundJob& job) {
    connect(&job, &BackgroundJob::failed, this, &Session::report);
}

void Session::report(const Error& error) {
    if (error.code() != ErrorCode::Cancelled)
        emit noticed({Tone::Error, shown(error.what()), offers_for(error.remedies())});
}

void Session::report_fallback(const DeviceUse& device) {
    if (!device.fallback_reason.empty()) emit noticed({Tone::Warning, shown(capitalised(device.fallback_warning()))});
}

BackgroundJob& Session::idle_job(std::list<BackgroundJob>& jobs) {
    const auto idle = std::ranges::find(jobs, false, &BackgroundJob::running);
    if (idle != jobs.end()) return *idle;

    report_failures(jobs.emplace_back());
    connect(&jobs.back(), &BackgroundJob::running_changed, this, &Session::announce_waiting);
    return jobs.back();
}

void Session::save(const SaveTarget& target, std::function<std::string(const JobContext&)> text) {
    idle_job(saving_).start(
        {.measurements = measurements_},
        [target, text = std::move(text)](const JobContext& context) {
            require_report_path(target.path);
            const std::string content = text(context);
            // A receipt takes minutes, in which another file may have come there.
            require_writable(
                {.path = target.path, .replace = target.replaces.has_value(), .replace_only = target.replaces});
            write_report_file(target.path, content);
            return target.path;
        },
        [this](const Path& written) { emit noticed({Tone::Good, "Saved " + shown(to_text(written))}); });
}

void Session::look_up(const Path& path, std::function<void(const std::optional<os::FileState>&)> then) {
    idle_job(looking_up_).start({}, [path](const JobContext&) { return os::state_of(path); }, std::move(then));
}

void Session::announce_waiting() {
    emit waiting_changed(opening() || std::ranges::any_of(looking_up_, &BackgroundJob::running));
}

std::size_t Session::unfinished_work() const {
    const auto running = [](const std::list<BackgroundJob>& jobs) {
        return static_cast<std::size_t>(std::ranges::count_if(jobs, &BackgroundJob::running));
    };
    return queue_.unfinished() + running(saving_) + running(looking_up_);
}

void Session::watch(const QObject* owner, std::vector<CheckpointPtr> checkpoints, std::function<void()> reopen) {
    polling_.cancel();
    if (checkpoints.empty()) watched_.erase(owner);
    else watched_[owner] = {std::move(checkpoints), std::move(reopen)};
}

void Session::poll_files() {
    if (polling_.running() || watched_.empty()) return;
    // Asking about a file on a network drive can take long, so even this is done in the background.
    polling_.start(
        {},
        [watched = watched_](const JobContext&) {
            std::map<const QObject*, std::string> changed;
            for (const auto& [owner, entry] : watched) {
                try {
                    for (const CheckpointPtr& checkpoint : entry.checkpoints) checkpoint->require_unchanged();
                } catch (const Error& error) {
                    changed[owner] = error.what();
                }
            }
            return changed;
        },
        [this](const std::map<const QObject*, std::string>& changed) {
            for (const auto& [owner, message] : changed)
                emit noticed({Tone::Error, shown(message), {{"Reopen", watched_.extract(owner).mapped().reopen}}});
        });
}

}  // namespace ql::ui
