#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/request/opening.h"
#include "core/runtime/device.h"
#include "core/runtime/measurement_cache.h"
#include "ui/jobs/conversion_queue.h"
#include "ui/offers.h"
#include "ui/state/conversion_draft.h"
#include "ui/state/layer_model.h"
#include "ui/state/layer_selection.h"
#include "ui/state/settings.h"
#include "ui/theme.h"

#include <QTimer>

#include <list>

namespace ql::ui {

/// What a banner says and offers.
struct Notice {
    Tone tone = Tone::Info;
    QString text;
    Offers offers{};
    bool is_about_open_file = false;                 ///< It leaves with that file.
    std::vector<ConversionQueue::Id> failed_jobs{};  ///< It leaves when one of these is tried again.
};

/// A file to write, and the one there that the user agreed to replace.
struct SaveTarget {
    Path path;
    std::optional<os::FileState> replaces{};
};

/// What the pages share: the open checkpoint, its layers, the selection, the device, the draft and the queue. It has no
/// widget.
class Session : public QObject {
    Q_OBJECT

public:
    Session();

    Settings& settings() { return settings_; }

    /// What is open, with an absolute path. Both are empty if nothing is.
    const Source& source() const { return source_; }
    const CheckpointPtr& checkpoint() const { return checkpoint_; }
    bool has_adapters() const { return !source_.adapters.empty(); }
    /// `then` runs once the file is open and the pages have heard of it.
    void open(const Source& source, const std::function<void()>& then = {});
    const SourceChoices& source_choices() const { return choices_; }
    /// Opens the same files another way, such as with one more adapter. If that fails, what is open stays so.
    void change_source(const std::function<void(Source&)>& change);
    /// What is open, with the changes that are still under way.
    const Source& wanted_source() const { return wanted_ ? *wanted_ : source_; }
    void open_demo();
    void close();
    bool opening() const { return opening_.running(); }

    LayerModel& layers() { return layers_; }
    LayerSelection& selection() { return selection_; }
    /// Null if the open checkpoint has no layer of the current name.
    const Layer* layer() const;

    void find_devices(std::function<std::vector<Device>()> list);
    const std::vector<Device>& devices() const { return devices_; }
    void set_device(std::string id) { device_ = std::move(id); }
    JobContext context() const;

    /// Where the user runs ComfyUI: as they have said, or else with the card that was detected.
    const Machine& machine() const { return machine_; }
    void set_machine(const Machine& machine);

    ConversionDraft& draft() { return draft_; }
    /// Opens the request's source and makes the request the draft.
    void edit_conversion(const ConvertRequest& request);

    ConversionQueue& queue() { return queue_; }
    /// Adds the job to the queue, or says why not.
    void enqueue(Order order);
    /// The same for each of its jobs that is not refused.
    void enqueue(const std::shared_ptr<const BatchPlan>& batch);
    /// On the device that is chosen now.
    void retry(const ConversionQueue::Entry& job, const std::optional<Remedy>& remedy = std::nullopt);

    /// Buttons for those of the remedies that the window can carry out on the open file.
    Offers offers_for(const Remedies& remedies);
    /// Shows the job's failures as banners.
    void report_failures(const BackgroundJob& job);
    void report(const Error& error);
    void report_fallback(const DeviceUse& device);
    /// Writes a report in the background, never over a checkpoint. `text` captures by value.
    void save(const SaveTarget& target, std::function<std::string(const JobContext&)> text);
    /// Finds out in the background what lies at the path. `then` may open a dialog.
    void look_up(const Path& path, std::function<void(const std::optional<os::FileState>&)> then);
    /// Conversions, repairs and reports not yet written.
    std::size_t unfinished_work() const;
    /// Raises a banner, once, if the files of what `owner` now has open change.
    void watch(const QObject* owner, std::vector<CheckpointPtr> checkpoints, std::function<void()> reopen = {});

signals:
    void checkpoint_changed();
    /// Follows `checkpoint_changed`, unless that came of `change_source`. Closing counts too.
    void file_opened();
    /// `opening` or `wanted_source` may have changed.
    void opening_changed();
    /// Something that the user asked for is waiting for a drive, or no longer is.
    void waiting_changed(bool waiting);
    void devices_changed();
    void machine_changed();
    void noticed(const ql::ui::Notice& notice);
    void retried(ql::ui::ConversionQueue::Id failed_job);
    void remedy_chosen(const ql::Remedy& remedy);
    void compare_requested(const ql::Source& reference, const ql::Source& candidate);
    void draft_requested();
    void batch_page_requested();
    // These three may cost the draft its pins, so the main window asks first.
    void open_requested(const ql::Source& source);
    /// Another model of the open files. The page stays.
    void model_requested(const ql::Source& source);
    void edit_requested(const ql::ConvertRequest& request);
    void layers_requested(const std::vector<std::string>& names);

private:
    struct Watched {
        std::vector<CheckpointPtr> checkpoints;
        std::function<void()> reopen;
    };

    void open_file(std::function<Source(const JobContext&)> locate, const std::function<void()>& then);
    void start_opening(std::function<Source(const JobContext&)> locate, std::function<void()> then);
    void set_open(OpenedSource opened, LayerModel::Listing listing);
    /// Such a pin would stop the plan, and no row would be there to take it off.
    void drop_unknown_pins(Pins& pins);
    void report_ended(const ConversionQueue::Entry& job);
    void report_batch(const BatchPlan& batch);
    Offers offers_for_failed(const ConversionQueue::Entry& job);
    void report_failed(const ConversionQueue::Entry& job);
    void announce_waiting();
    void poll_files();
    /// For errands of which none may outdate another.
    BackgroundJob& idle_job(std::list<BackgroundJob>& jobs);

    Settings settings_;
    Source source_;
    std::optional<Source> wanted_;  ///< Only while a change of the open source is under way.
    SourceChoices choices_;
    CheckpointPtr checkpoint_;
    LayerSelection selection_;
    std::vector<Device> devices_{cpu_device()};
    std::string device_ = "auto";
    Machine machine_ = settings_.machine();
    std::map<const QObject*, Watched> watched_;
    std::shared_ptr<MeasurementCache> measurements_ = std::make_shared<MeasurementCache>();
    QTimer poll_timer_;
    ConversionDraft draft_;
    LayerModel layers_{draft_, measurements_};
    ConversionQueue queue_;
    BackgroundJob opening_;
    BackgroundJob finding_devices_;
    BackgroundJob polling_;
    std::list<BackgroundJob> saving_;
    std::list<BackgroundJob> looking_up_;
};

}  // namespace ql::ui
