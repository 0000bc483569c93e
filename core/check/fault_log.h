// What the scan of the data finds.
#pragma once

#include "core/check/rules.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace ql {

enum Fault : std::uint8_t { kNotFinite, kInfiniteBuffer, kBadScale, kZeroedCodes, kZeroedRegion, kFaultCount };

/// Keeps the earliest instance of each fault per layer, whichever thread finds it first.
class FaultLog {
public:
    void add(Fault fault, const Layer& layer, std::uint64_t position, std::string cause) {
        const std::scoped_lock lock(mutex_);
        const auto entry = std::pair(position, std::move(cause));
        auto& kept = faults_[fault].try_emplace(&layer, entry).first->second;
        kept = std::min(kept, entry);
    }

    bool has_errors() const {
        const std::scoped_lock lock(mutex_);
        for (std::size_t fault = 0; fault < kFaultCount; ++fault) {
            if (scan_rules()[fault].severity == Severity::Error && !faults_[fault].empty()) return true;
        }
        return false;
    }

    std::vector<Finding> findings() const {
        const std::scoped_lock lock(mutex_);
        std::vector<Finding> list;
        for (std::size_t fault = 0; fault < kFaultCount; ++fault) {
            std::vector<std::string> names;
            for (const auto& entry : faults_[fault]) names.push_back(entry.first->name);
            if (!names.empty())
                list.push_back(
                    layer_finding(scan_rules()[fault], std::move(names), faults_[fault].begin()->second.second));
        }
        return list;
    }

private:
    mutable std::mutex mutex_;
    std::array<std::map<const Layer*, std::pair<std::uint64_t, std::string>>, kFaultCount> faults_;
};

}  // namespace ql
