// A job that waits its turn. Nothing here holds a file open, so orders can be kept, retried and shown for as long as
// one likes.
#pragma once

#include "core/report/error_totals.h"
#include "core/request/prepare.h"

#include <functional>
#include <variant>

namespace ql {

struct Order {
    /// Its own `replace` has no say; see `replaces`.
    std::variant<ConvertRequest, RepairRequest> request;
    /// The digest of the plan that the user saw, if any. No other plan is written.
    std::string plan_digest{};
    /// The file that the user agreed to replace. One that has taken its place since is spared.
    std::optional<os::FileState> replaces{};
    std::uint64_t source_bytes = 0;  ///< For the time left; 0 if it is not known.
    bool verifies = false;           ///< See ConvertOptions.

    const Source& source() const;
    /// Empty if the job is to choose the name.
    const Path& destination() const;
};

/// What is known of a job before it writes.
struct OrderOutline {
    Path destination{};
    std::optional<os::FileState> found_there{};
    std::string plan_digest{};
    std::string plan_summary{};
    std::uint64_t bytes = 0;
    std::uint64_t source_bytes = 0;
    std::vector<std::string> warnings{};
    bool has_grave_warnings = false;  ///< They say that ComfyUI will not load the file.
    std::vector<Change> repairs{};
    std::vector<Finding> remaining_faults{};  ///< The errors that a repair leaves in the file.
};

struct OrderSummary {
    OrderOutline outline;
    std::string errors{};    ///< Of the weights, as a sentence; empty if nothing was quantized.
    ConvertResult result{};  ///< Without its plan.
    ErrorTotals totals{};
    std::optional<double> predicted_error{};
    bool has_lossy_source = false;
    std::optional<os::FileState> written{};
    bool was_there = false;  ///< An earlier job had written just this file, so nothing was done.
};

/// Fills in what the plan decides.
void outline_plan(const PreparedConversion& conversion, OrderOutline& outline);

/// Prepares the job and runs it. `on_outline` hears what is known so far, also of a job that is then refused.
OrderSummary carry_out(const Order& order, const JobContext& context,
                       const std::function<void(const OrderOutline&)>& on_outline = {});

/// Opens and hashes the files of a finished job. Throws if either has changed since.
std::string receipt_for(const Order& order, const OrderSummary& summary, const JobContext& context);

/// A failed order with the remedy applied, or nothing if it cannot take that.
std::optional<Order> mended(Order order, const OrderOutline& outline, const Remedy& remedy);

}  // namespace ql
