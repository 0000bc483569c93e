#include "tests/gpu/shim/fibers.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <vector>

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define QL_THREAD_SANITIZER
#endif
#endif

namespace ql::shim {
namespace {

constexpr unsigned kWarp = 32;
constexpr std::size_t kStackBytes = std::size_t{96} * 1024;

enum class Wait : std::uint8_t { Shuffle, Barrier, Done };

/// A place to switch to. ThreadSanitizer keeps a call stack of its own for each, and must be told of every switch.
struct Context {
    ucontext_t registers{};
    void* sanitizer_fiber = nullptr;
};

void switch_between(Context& from, const Context& to) {
#ifdef QL_THREAD_SANITIZER
    from.sanitizer_fiber = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(to.sanitizer_fiber, 0);
#endif
    swapcontext(&from.registers, &to.registers);
}

struct Fiber {
    Context context;
    bool started = false;
    std::vector<char> stack = std::vector<char>(kStackBytes);
    Wait wait = Wait::Done;
    int barriers = 0;
    unsigned shuffles = 0;
    /// A lane offers its next value before slower lanes have read this one.
    std::array<float, 2> offered{};
};

struct Block {
    std::vector<Fiber> fibers = std::vector<Fiber>(256);
    Context scheduler;
    unsigned current = 0;
    Schedule schedule;
    const std::function<void()>* kernel = nullptr;
};

Block& block() {
    static Block only;
    return only;
}

/// A lane hands on to the next by itself, which halves the switches. The last of a warp returns to the scheduler.
void yield(Wait wait) {
    Block& own = block();
    Fiber& fiber = own.fibers[own.current];
    fiber.wait = wait;
    if (own.current % kWarp == (own.schedule.backwards ? 0 : kWarp - 1))
        return switch_between(fiber.context, own.scheduler);
    own.current = own.schedule.backwards ? own.current - 1 : own.current + 1;
    switch_between(fiber.context, own.fibers[own.current].context);
}

void fiber_main() {
    for (;;) {
        (*block().kernel)();
        yield(Wait::Done);
    }
}

void restart(Fiber& fiber) {
    ucontext_t& registers = fiber.context.registers;
    getcontext(&registers);
    registers.uc_stack = {.ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
    makecontext(&registers, fiber_main, 0);
#ifdef QL_THREAD_SANITIZER
    if (fiber.started) __tsan_destroy_fiber(fiber.context.sanitizer_fiber);
    fiber.context.sanitizer_fiber = __tsan_create_fiber(0);
#endif
    fiber.started = true;
}

void prepare(Fiber& fiber) {
    // A fiber that ran its kernel to the end goes round again. One that a fault left midway cannot.
    if (!fiber.started || fiber.wait != Wait::Done) restart(fiber);
    fiber.barriers = 0;
    fiber.shuffles = 0;
}

/// Runs a warp up to its next barrier. False if its lanes stop at different things.
bool run_warp(unsigned warp) {
    const auto lanes = std::span(block().fibers).subspan(std::size_t{warp} * kWarp, kWarp);
    for (;;) {
        block().current = (warp * kWarp) + (block().schedule.backwards ? kWarp - 1 : 0);
        switch_between(block().scheduler, block().fibers[block().current].context);
        if (std::ranges::count(lanes, lanes[0].wait, &Fiber::wait) != kWarp) return false;
        if (lanes[0].wait != Wait::Shuffle) return true;
    }
}

}  // namespace

std::string run_block(unsigned threads, const Schedule& schedule, const std::function<void()>& kernel) {
    if (threads == 0 || threads % kWarp != 0 || threads > block().fibers.size())
        return "a block is not whole warps within the launch bounds";
    block().schedule = schedule;
    block().kernel = &kernel;
    const auto fibers = std::span(block().fibers).first(threads);
    std::ranges::for_each(fibers, prepare);
    const unsigned warps = threads / kWarp;
    for (;;) {
        for (unsigned warp = 0; warp < warps; ++warp) {
            if (!run_warp(schedule.backwards ? warps - 1 - warp : warp))
                return "the lanes of a warp diverge at a shuffle or barrier";
        }
        const auto done = std::ranges::count(fibers, Wait::Done, &Fiber::wait);
        if (done > 0) return done == std::ssize(fibers) ? "" : "some threads leave while others wait at a barrier";
    }
}

unsigned thread_index() { return block().current; }

void barrier() {
    if (block().fibers[block().current].barriers++ != block().schedule.ignored_barrier) yield(Wait::Barrier);
}

float shuffle(float value, unsigned from_thread) {
    const unsigned self = block().current;
    const unsigned slot = block().fibers[self].shuffles++ % 2;
    block().fibers[self].offered[slot] = value;
    yield(Wait::Shuffle);
    return block().fibers[(self / kWarp * kWarp) + (from_thread % kWarp)].offered[slot];
}

}  // namespace ql::shim
