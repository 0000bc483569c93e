#include "core/request/order.h"

#include "core/report/documents.h"
#include "core/report/prediction.h"

namespace ql {
namespace {

bool may_replace(const Order& order) { return order.replaces && os::state_of(order.destination()) == order.replaces; }

/// Adds what only a repair knows to the outline.
PreparedConversion prepare_order(const Order& order, const JobContext& context, OrderOutline& outline) {
    if (const auto* conversion = std::get_if<ConvertRequest>(&order.request)) {
        ConvertRequest request = *conversion;
        request.replace = may_replace(order);
        // A receipt may be asked for later, and lists each layer's largest error.
        request.statistics = true;
        return prepare(request, context);
    }

    RepairRequest request = std::get<RepairRequest>(order.request);
    request.replace = may_replace(order);
    PreparedRepair prepared = prepare(request, context);
    outline.repairs = std::move(prepared.repair.changes);
    outline.remaining_faults = std::move(prepared.repair.remaining);
    if (request.assume.format != nullptr) {
        prepared.writing.warnings.emplace_back(
            "a wrong assumption gives noise that no check can see, so compare the copy with the original");
    }
    return std::move(prepared.writing);
}

/// The plan of a job that has been done.
PlanPtr plan_again(const Order& order, const JobContext& context) {
    if (const auto* repair = std::get_if<RepairRequest>(&order.request))
        return plan_repair(as_stored(repair->source.open()), repair->assume, repair->overrule).plan;

    ConvertRequest request = std::get<ConvertRequest>(order.request);
    request.dry_run = true;
    return prepare(request, context).plan;
}

}  // namespace

const Source& Order::source() const {
    if (const auto* repair = std::get_if<RepairRequest>(&request)) return repair->source;
    return std::get<ConvertRequest>(request).input.source;
}

const Path& Order::destination() const {
    return std::visit([](const auto& any) -> const Path& { return any.destination; }, request);
}

void outline_plan(const PreparedConversion& conversion, OrderOutline& outline) {
    const Plan& plan = *conversion.plan;
    outline.plan_digest = digest_of(plan);
    outline.plan_summary = plan_summary(plan);
    outline.bytes = plan.file.size;
    outline.source_bytes = plan.source->file_bytes();
    outline.warnings = conversion.warnings;
    outline.has_grave_warnings = plan.grave_warnings > 0;
}

OrderSummary carry_out(const Order& order, const JobContext& context,
                       const std::function<void(const OrderOutline&)>& on_outline) {
    OrderOutline outline{.destination = order.destination(), .found_there = os::state_of(order.destination())};
    if (on_outline) on_outline(outline);

    PreparedConversion conversion = prepare_order(order, context, outline);
    const Plan& plan = *conversion.plan;
    outline.destination = conversion.request.destination;
    outline.found_there = os::state_of(outline.destination);
    // A refused destination stops a fit before it starts, and the plan is then not the one asked for.
    if (!conversion.obstacle) outline_plan(conversion, outline);
    if (on_outline) on_outline(outline);

    conversion.require_runnable();
    if (!order.plan_digest.empty() && order.plan_digest != outline.plan_digest) {
        fail(ErrorCode::Refused,
             "{}, its recipe or its reference has changed since the plan was shown, so {} would not be that file; look "
             "at the plan again",
             plan.source->name(), to_text(outline.destination.filename()));
    }

    OrderSummary summary{.outline = outline};
    conversion.options.replace_only = order.replaces;
    if (order.verifies) conversion.options.verify = true;
    try {
        summary.result = run(conversion, context).result.value();
    } catch (const Error& error) {
        // A file has taken the name while the job ran, and it is that one which a retry would replace.
        if (error.code() == ErrorCode::Exists) outline.found_there = os::state_of(outline.destination);
        if (on_outline) on_outline(outline);
        throw;
    }
    summary.errors = error_summary(summary.result);
    summary.totals = error_totals(summary.result);
    summary.has_lossy_source = plan.lossy_source;
    if (const auto prediction = prediction_of(summary.result)) {
        summary.errors += ". " + prediction_text(*prediction);
        summary.predicted_error = prediction->error();
    }
    summary.result.plan = nullptr;
    summary.written = os::state_of(outline.destination);
    return summary;
}

std::string receipt_for(const Order& order, const OrderSummary& summary, const JobContext& context) {
    const Path& output = summary.outline.destination;
    if (os::state_of(output) != summary.written) {
        fail(ErrorCode::Io, "{} changed after this job wrote it, so a receipt would not describe it", to_text(output));
    }

    ConvertResult result = summary.result;
    result.plan = plan_again(order, context);
    if (digest_of(*result.plan) != summary.outline.plan_digest) {
        fail(ErrorCode::Io,
             "{}, its recipe, its reference or its calibration changed after this job, so a receipt would not describe "
             "it",
             result.plan->source->name());
    }
    return receipt_json(result, verify_output(*result.plan, output, context));
}

std::optional<Order> mended(Order order, const OrderOutline& outline, const Remedy& remedy) {
    if (remedy.kind == RemedyKind::Replace) {
        std::visit([&](auto& any) { any.destination = outline.destination; }, order.request);
        order.replaces = outline.found_there;
        return order;
    }

    const auto* conversion = std::get_if<ConvertRequest>(&order.request);
    const auto request = conversion != nullptr ? mended(*conversion, remedy) : std::nullopt;
    if (!request) return std::nullopt;

    // The remedy is meant to change the plan.
    if (remedy.kind != RemedyKind::SkipScan) order.plan_digest.clear();
    order.request = *request;
    return order;
}

}  // namespace ql
