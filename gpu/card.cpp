#include "gpu/card.h"

#include "gpu/checked_lease.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <list>
#include <mutex>
#include <utility>

namespace ql::gpu {
namespace {

constexpr std::size_t kMostDeviceBytes = 512'000'000;
constexpr std::size_t kLargestRun = std::size_t{1} << 21U;
constexpr std::size_t kSmallestRun = std::size_t{1} << 18U;
/// One each to read, copy, compute and write. Runs get smaller before there are fewer.
constexpr std::size_t kWantedPipes = 4;
/// Nothing tells the card that a pipe has finished work that was given up, or that it has lingered long enough.
constexpr double kSecondsBetweenLooks = 0.02;

std::atomic<int> open_cards = 0;

struct PipePlan {
    std::size_t weights_per_run = kLargestRun;
    std::size_t count = 0;
};

/// Half of the free memory is left to other programs. On a full card, the first pipe fails and says so.
PipePlan plan_pipes(std::size_t free_bytes) {
    const auto fitting = [&](std::size_t weights) {
        return std::min(free_bytes / 2, kMostDeviceBytes) / Pipe::size_for(weights).device;
    };
    std::size_t weights = kLargestRun;
    while (weights > kSmallestRun && fitting(weights) < kWantedPipes) weights /= 2;
    return {weights, std::clamp<std::size_t>(fitting(weights), 1, Gpu::kMostLeases)};
}

/// What the jobs, their leases and the card's thread share. It lives until the last of them has ended.
class CardState : public std::enable_shared_from_this<CardState> {
public:
    CardState(std::string name, std::function<std::optional<FoundCard>()> find, CardTiming timing)
        : find_(std::move(find)), timing_(timing), name_(std::move(name)) {}

    std::string name() {
        const std::scoped_lock lock(monitor_);
        return name_;
    }

    double seconds_to_wake() {
        const std::scoped_lock lock(monitor_);
        if (is_absent_) return std::numeric_limits<double>::infinity();
        return is_awake_ ? 0 : timing_.seconds_to_wake;
    }

    std::shared_ptr<void> hold() {
        const std::scoped_lock lock(monitor_);
        // A card that was full may have room for the next job. One that has computed wrongly stays out.
        if (!has_been_wrong_) failure_.reset();
        ++holders_;
        return {this, [self = shared_from_this()](void*) { self->change([&] { --self->holders_; }); }};
    }

    void require_sound() {
        const std::scoped_lock lock(monitor_);
        if (has_been_wrong_ && failure_) throw Error(*failure_);
    }

    void stop_lingering() {
        change([&] { timing_.seconds_to_linger = 0; });
    }

    std::unique_ptr<Lease> lease(const std::stop_token& stop) {
        const std::stop_callback wake(stop, [this] { change([] {}); });
        const std::scoped_lock lock(monitor_);
        ++waiting_;
        Seat* seat = wait_for_seat(stop);
        --waiting_;
        last_use_ = Clock::now();
        if (failure_) throw Error(*failure_);
        if (seat == nullptr) return nullptr;

        seat->is_leased = true;
        const auto give_back = [self = shared_from_this(), seat](Pipe*) {
            self->change([&] { seat->is_leased = false; });
        };
        return checked_lease({seat->pipe.get(), give_back}, {name_, record_, std::bind_front(&CardState::fail, this)});
    }

private:
    struct Seat {
        std::unique_ptr<Pipe> pipe;
        bool is_leased = false;

        bool is_free() const { return !is_leased && pipe->is_ready(); }
    };

    void change(const std::function<void()>& edit) {
        const std::scoped_lock lock(monitor_);
        edit();
        last_use_ = Clock::now();
        monitor_.notify_all();
    }

    void fail(const Error& error, GpuTrouble trouble) {
        change([&] {
            if (!failure_ || trouble == GpuTrouble::Wrong) failure_ = error;
            if (trouble == GpuTrouble::Wrong) has_been_wrong_ = true;
            is_awake_ = false;
        });
    }

    // The rest is called with the lock held.

    Seat* wait_for_seat(const std::stop_token& stop) {
        while (!failure_ && !is_absent_ && !stop.stop_requested()) {
            if (!has_keeper_) start_keeper();
            const auto free = std::ranges::find_if(seats_, &Seat::is_free);
            if (is_awake_ && free != seats_.end()) return &*free;
            monitor_.wait_for(kSecondsBetweenLooks);
        }
        return nullptr;
    }

    /// Nobody joins it, since the driver may never return.
    void start_keeper() {
        std::thread([self = shared_from_this()]() mutable {
            self->keep();
            self.reset();
            --open_cards;
        }).detach();
        ++open_cards;
        has_keeper_ = true;
    }

    /// No job waits for a batch that was given up, so none would hear of its failure.
    void throw_unheard_failure() const {
        for (const Seat& seat : seats_) {
            if (!seat.is_leased && seat.pipe->failure()) std::rethrow_exception(seat.pipe->failure());
        }
    }

    bool is_wanted() const {
        return holders_ > 0 || waiting_ > 0 || std::ranges::any_of(seats_, &Seat::is_leased) ||
               seconds_since(last_use_) < timing_.seconds_to_linger;
    }

    // These run on the card's thread, which never holds the lock while it calls the driver.

    void keep() {
        try {
            serve();
        } catch (const std::exception& error) {
            fail({ErrorCode::Device, error.what(), {{RemedyKind::UseCpu}}}, GpuTrouble::Failed);
        }
        close();
    }

    void serve() {
        const std::optional<FoundCard> found = find_();
        if (!found) return change([&] { is_absent_ = true; });
        change([&] { name_ = found->name; });
        const auto context = std::make_shared<const Context>(found->driver, found->ordinal);
        PipePlan plan = plan_pipes(context->free_memory());
        add_pipe(context, plan);

        std::unique_lock lock(monitor_);
        is_awake_ = true;
        monitor_.notify_all();
        while (is_awake_ && is_wanted()) {
            throw_unheard_failure();
            if (seats_.size() == plan.count || waiting_ <= std::ranges::count_if(seats_, &Seat::is_free)) {
                monitor_.wait_for(kSecondsBetweenLooks);
                continue;
            }
            lock.unlock();
            try {
                add_pipe(context, plan);
            } catch (const Error&) {
                // Another program has taken the memory, and the pipes that there are will do.
                plan.count = seats_.size();
            }
            lock.lock();
        }
        is_awake_ = false;
    }

    void add_pipe(const std::shared_ptr<const Context>& context, const PipePlan& plan) {
        auto pipe = std::make_unique<Pipe>(context, plan.weights_per_run);
        change([&] { seats_.push_back({std::move(pipe)}); });
    }

    void close() {
        std::unique_lock lock(monitor_);
        while (std::ranges::any_of(seats_, &Seat::is_leased)) monitor_.wait();
        std::list<Seat> seats = std::exchange(seats_, {});
        lock.unlock();
        seats.clear();
        change([&] { has_keeper_ = false; });
    }

    std::function<std::optional<FoundCard>()> find_;
    CheckRecord record_;

    os::Monitor monitor_;  ///< Guards all the rest.
    CardTiming timing_;
    std::string name_;
    std::list<Seat> seats_;
    std::optional<Error> failure_;
    Clock::time_point last_use_;
    int holders_ = 0;
    int waiting_ = 0;
    bool has_keeper_ = false;
    bool is_awake_ = false;
    bool is_absent_ = false;
    bool has_been_wrong_ = false;
};

class Card final : public Gpu {
public:
    explicit Card(std::shared_ptr<CardState> state) : state_(std::move(state)) {}
    Card(const Card&) = delete;
    Card& operator=(const Card&) = delete;
    ~Card() override { state_->stop_lingering(); }

    std::string name() const override { return state_->name(); }
    double seconds_to_wake() const override { return state_->seconds_to_wake(); }
    std::shared_ptr<void> hold() override { return state_->hold(); }
    std::unique_ptr<Lease> lease(const std::stop_token& stop) override { return state_->lease(stop); }
    void require_sound() const override { state_->require_sound(); }

private:
    std::shared_ptr<CardState> state_;
};

}  // namespace

std::shared_ptr<Gpu> make_card(std::string name, std::function<std::optional<FoundCard>()> find, CardTiming timing) {
    return std::make_shared<Card>(std::make_shared<CardState>(std::move(name), std::move(find), timing));
}

bool is_any_card_open() { return open_cards > 0; }

}  // namespace ql::gpu
