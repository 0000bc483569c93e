// Running one job of a batch.
#pragma once

#include "core/request/order.h"

namespace ql {

struct Published {
    std::shared_ptr<const OrderSummary> summary;
    std::string sha256{};
    Path card{};
};

/// Carries a conversion out, unless the hashes of its inputs and of the file in its place prove that done. Then it
/// brings the folder's ledger and model card up to date, so that both hold wherever a batch stops.
/// Without `base_models`, the file gets those that earlier outputs of its source have.
Published publish(Order order, const std::vector<std::string>& base_models, const JobContext& context,
                  const std::function<void(const OrderOutline&)>& on_outline = {});

}  // namespace ql
