#include "app/cli/commands.h"
#include "app/cli/requests.h"
#include "core/report/advice_report.h"
#include "core/report/card_words.h"
#include "core/report/documents.h"
#include "core/request/opening.h"
#include "core/request/report_files.h"
#include "gpu/devices.h"

namespace ql::cli {
namespace {

/// A common card, whose native formats nearly all newer ones run too.
constexpr const char* kAssumedCard = "RTX 3060";

GraphicsCard card_of(const Options& options, Console& console) {
    if (const auto named = named_card(options)) return *named;
    const std::optional<GraphicsCard> detected = detect_card(gpu::list_devices());
    GraphicsCard card = with_typed_memory(detected.value_or(card_named(kAssumedCard)), options);
    if (!detected)
        console.warn(fmt::format("no card was detected, so this is for an {}; name yours with --gpu", card_text(card)));
    return card;
}

}  // namespace

int run_advise(const Options& options, Console& console) {
    const Machine machine{card_of(options, console), comfyui_version_meant_by(options.comfyui)};
    const JobContext context = console.job(options, false);
    const OpenedSource opened = open_for_comfyui(source_of(options), context);
    if (!opened.renaming_problem.empty()) console.warn(opened.renaming_problem);
    const Path csv = to_path(options.csv);
    const ReportFiles reports({opened.checkpoint}, {csv});

    const Survey surveyed = survey(opened.checkpoint, context);
    const Advice advice = advise(surveyed, ErrorEstimates(surveyed, context), machine);
    std::vector<std::string> commands;
    for (const AdviceOption& option : advice.options)
        commands.push_back(option.is_the_file_itself() ? ""
                                                       : convert_command(request_for(opened.source, surveyed, option)));

    reports.write(csv, [&] { return to_csv(advice_table(advice)); });
    console.result(
        [&] { return advice_json(surveyed, advice, commands); },
        [&] {
            console.table(
                advice_table(advice).picked({"format", "bytes", "rel_l2", "fit", "support", "needs", "recommended"}));
            if (!surveyed.outlines.empty()) console.line(kEstimateCaveat);
            for (const std::string& note : advice_notes(surveyed, advice)) console.line(note);
            const std::size_t best = advice.recommended.value();
            console.line("");
            console.line(proposal_text(advice.options[best]) + ". " + option_reasons(advice, best), Style::Strong);
            if (!commands[best].empty()) console.line("  " + commands[best]);
        });
    return 0;
}

}  // namespace ql::cli
