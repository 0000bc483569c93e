#pragma once

#include "core/check/rules.h"

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace ql {

/// In the order of scan_rules().
enum Fault : std::uint8_t { kNotFinite, kInfiniteBuffer, kBadScale, kZeroedCodes, kZeroedRegion, kFaultCount };

/// What the scan of the data has found. It keeps the earliest instance of each fault per layer, so the findings
/// do not depend on which thread came first. Any thread may call it at any time.
class FaultLog {
public:
    void add(Fault fault, const Layer& layer, std::uint64_t position, std::string cause);
    bool has_errors() const;
    std::vector<Finding> findings() const;

private:
    struct Instance {
        std::uint64_t position;
        std::string cause;

        auto operator<=>(const Instance&) const = default;
    };

    mutable std::mutex mutex_;
    /// A checkpoint's layers lie in one vector, so their addresses sort them in natural order.
    std::array<std::map<const Layer*, Instance>, kFaultCount> faults_;
};

}  // namespace ql
