#include "tests/gpu/shim/timeline.h"

#include <algorithm>
#include <tuple>

namespace ql::shim {

Clock::duration duration_of(double seconds) {
    return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

double seconds_together(const std::vector<std::vector<Interval>>& lists, int at_least) {
    std::vector<std::tuple<Clock::time_point, int, std::size_t>> changes;
    for (std::size_t list = 0; list < lists.size(); ++list) {
        for (const Interval& interval : lists[list]) {
            changes.emplace_back(interval.start, 1, list);
            changes.emplace_back(interval.end, -1, list);
        }
    }
    std::ranges::sort(changes);

    std::vector<int> under_way(lists.size());
    std::chrono::duration<double> total{};
    Clock::time_point last;
    for (const auto& [time, change, list] : changes) {
        if (std::ranges::count_if(under_way, [](int count) { return count > 0; }) >= at_least) total += time - last;
        under_way[list] += change;
        last = time;
    }
    return total.count();
}

Clock::time_point Timeline::book(const Speeds& speeds, Engine engine, std::size_t amount,
                                 Clock::time_point stream_ready) {
    std::vector<Interval>& busy = busy_[static_cast<std::size_t>(engine)];
    Clock::time_point start = std::max(Clock::now() + duration_of(speeds.seconds_per_call), stream_ready);
    if (!busy.empty()) start = std::max(start, busy.back().end);
    const double rate = engine == Engine::Compute ? speeds.weights_per_second : speeds.bus_bytes_per_second;
    busy.push_back({start, start + duration_of(static_cast<double>(amount) / rate)});
    return busy.back().end;
}

}  // namespace ql::shim
