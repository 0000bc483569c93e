#pragma once

#include "gpu/driver.h"
#include "tests/gpu/shim/fibers.h"
#include "tests/gpu/shim/timeline.h"

#include <map>
#include <vector>

// A stand-in for NVIDIA's driver. Asynchronous work really waits for a synchronisation, memory starts
// as rubbish between guard bytes, and any call can be made to fail or to hang.
namespace ql::shim {

struct Machine {
    Schedule schedule{};
    Speeds speeds{};
    bool replays = false;  ///< See replay().
    int driver_version = CUDA_VERSION;
    int devices = 1;
    int generation = 9;
    std::string missing_symbol{};
    long failing_call = -1;  ///< Counted over all calls that can fail.
    long hanging_call = -1;  ///< From then on, those calls wait for `revive`.
    long failing_sync = -1;  ///< It reports an error once its work has run.
    long ignored_sync = -1;  ///< To show that a missing one is noticed.
    /// Launches of kernels whose names start so give wrong results, if they have at least that many rows.
    std::string spoilt_kernel{};
    std::size_t spoilt_from_rows = 0;
    std::size_t memory = std::size_t{64} << 20U;

    long calls = 0;
    long syncs = 0;
    long contexts = 0;
    std::map<std::string, long> launches{};
    std::size_t uploaded_bytes = 0;
    std::size_t downloaded_bytes = 0;
    std::size_t peak_memory = 0;
    std::size_t peak_pinned_memory = 0;
    std::size_t most_streams = 0;
    Timeline timeline{};
    std::vector<Interval> between_batches{};  ///< In which the thread of a stream reads and writes files.
    /// Misuse that real hardware would answer with an error, or not at all.
    std::vector<std::string> faults{};
};

// These two first wait until every card has been closed.

/// Replaces the machine with this one.
void install(Machine machine = {});
/// What has happened to it. Whatever was not given back is among its faults.
Machine settled();

bool is_hanging();
void revive();
void* resolve(const char* symbol);

}  // namespace ql::shim
