// A model of when a card would do its work. The stand-in driver makes its callers wait accordingly.
#pragma once

#include "core/runtime/gpu.h"

#include <array>
#include <vector>

namespace ql::shim {

struct Speeds {
    double seconds_to_start = 0;
    double seconds_per_call = 0;  ///< Before a copy or a kernel can begin.
    double bus_bytes_per_second = 1e30;
    double weights_per_second = 1e30;
};

/// Each does one thing at a time, beside the others.
enum class Engine : std::uint8_t { Upload, Compute, Download };

struct Interval {
    Clock::time_point start;
    Clock::time_point end;
};

Clock::duration duration_of(double seconds);

/// The seconds in which at least that many of the lists have an interval under way.
double seconds_together(const std::vector<std::vector<Interval>>& lists, int at_least);

class Timeline {
public:
    /// Books work of that many bytes or weights behind what the stream has, and returns when it ends.
    Clock::time_point book(const Speeds& speeds, Engine engine, std::size_t amount, Clock::time_point stream_ready);
    const std::vector<Interval>& of(Engine engine) const { return busy_[static_cast<std::size_t>(engine)]; }

private:
    std::array<std::vector<Interval>, 3> busy_;
};

}  // namespace ql::shim
