#include "core/report/advice_report.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/report/card_words.h"

#include <algorithm>

namespace ql {
namespace {

constexpr std::string_view kGgufNode = "the ComfyUI-GGUF node";

std::string fit_word(MemoryFit fit) {
    switch (fit) {
        case MemoryFit::Fits: return "fits";
        case MemoryFit::Tight: return "tight";
        case MemoryFit::Offloads: break;
    }
    return "too large";
}

std::string support_word(Support support) {
    switch (support) {
        case Support::Native: return "natively";
        case Support::Decoded: return "by decoding";
        case Support::MayFail: break;
    }
    return "may fail";
}

std::string version_needed(const AdviceOption& option) {
    if (option.comfyui == kUnreleased) return "a development build of ComfyUI";
    return option.comfyui == ComfyVersion() ? "" : "ComfyUI " + option.comfyui.text();
}

std::string needs_text(const AdviceOption& option) {
    std::vector<std::string> needs{version_needed(option), std::string(option.is_gguf ? kGgufNode : "")};
    std::erase(needs, "");
    if (option.needs_update) needs.front() += " (update)";
    return join(needs, " and ");
}

std::string summary_of(const AdviceOption& option) {
    if (option.is_the_file_itself()) return "No conversion, and so no further error";
    if (option.is_fitted()) return "A mix, chosen layer by layer to fill the room on the card";
    return replace_all(option.formats.front()->summary, "GGUF: ", "");
}

std::string why_recommended(const Advice& advice, const AdviceOption& option, const GraphicsCard& card) {
    const std::string yours = "your " + card_text(card);
    switch (advice.basis) {
        case AdviceBasis::QuantizedAndFits:
            return fmt::format("It is quantized already and fits {}, and converting it again would only add error.",
                               yours);
        case AdviceBasis::NativeAndFits:
            if (option.is_the_file_itself())
                return fmt::format("It fits {}, and converting would only add error.", yours);
            return fmt::format("It has the least error of all that run natively on {} and leave room to work.", yours);
        case AdviceBasis::Fits:
            return fmt::format(
                "Nothing both runs natively on {} and leaves room to work, and of all that fit, this has "
                "the least error.",
                yours);
        case AdviceBasis::Smallest:
            return fmt::format(
                "Nothing leaves room to work on {}, and this is the smallest that it runs. ComfyUI can "
                "keep part of a model in main memory, so larger ones, with less error, may serve too.",
                yours);
        case AdviceBasis::NoChoice: break;
    }
    return fmt::format("Quantlens can make nothing of it that is known to run on {} with your ComfyUI.", yours);
}

/// Where room to work is dearly bought, the user should know what less room would get them.
std::string tight_alternative(const Advice& advice, const AdviceOption& recommended) {
    const AdviceOption* best = nullptr;
    for (const AdviceOption& option : advice.options) {
        if (!option.is_usable() || option.fit != MemoryFit::Tight || option.error >= recommended.error) continue;
        if (best == nullptr || std::pair(option.support, option.error) < std::pair(best->support, best->error))
            best = &option;
    }
    constexpr double kVisibleLoss = 0.1;
    if (recommended.error < kVisibleLoss) return "";
    if (best == nullptr) return "Its error is large, so try a picture before you delete anything.";
    return fmt::format("Its error is large; {} has less, and is worth trying although it is tight.",
                       option_title(*best));
}

std::string support_sentence(const AdviceOption& option) {
    switch (option.support) {
        case Support::Native: return "It runs natively there.";
        case Support::Decoded: return "It is not native there, so each layer is decoded whenever it is used.";
        case Support::MayFail: break;
    }
    return "It may not run at all there, since the card lacks what this format needs.";
}

std::string sentence_of(std::string_view text) { return capitalised(text) + (text.ends_with('.') ? "" : "."); }

/// The page is about one file, so its folder only gets in the way.
std::string obstacle_text(const Survey& surveyed, const Error& obstacle) {
    return replace_all(obstacle.what(), surveyed.model->name(), to_text(surveyed.model->path().filename()));
}

}  // namespace

std::string option_title(const AdviceOption& option) {
    if (option.is_the_file_itself()) return "as it is";
    return (option.is_gguf ? "GGUF " : "") + replace_all(option.name(), ",", " + ");
}

Table advice_table(const Advice& advice) {
    Table table{{{"format", "Format"},
                 {"recommended", "Advice"},
                 {"bytes", "Size", CellKind::Bytes},
                 {"rel_l2", "Error", CellKind::Estimate},
                 {"fit", "Memory"},
                 {"support", "Runs"},
                 {"needs", "Needs"},
                 {"summary", "What it is"}}};
    for (std::size_t i = 0; i < advice.options.size(); ++i) {
        const AdviceOption& option = advice.options[i];
        const auto for_card = [&](std::string word) { return advice.machine.card ? Cell(std::move(word)) : Cell(); };
        table.rows.push_back({option_title(option), i == advice.recommended ? Cell("recommended") : Cell(),
                              option.bytes,
                              advice.is_sampled && !option.is_the_file_itself() ? Cell(option.error) : Cell(),
                              for_card(fit_word(option.fit)), for_card(support_word(option.support)),
                              needs_text(option), summary_of(option)});
    }
    return table;
}

std::string proposal_text(const AdviceOption& option) {
    if (option.is_the_file_itself()) return option.fault.empty() ? "Use it as it is" : "This file has a fault";
    return fmt::format("Make {}: {}{}", option_title(option), option.is_fitted() ? "at most " : "",
                       size_text(option.bytes));
}

std::string option_reasons(const Advice& advice, std::size_t index) {
    const AdviceOption& option = advice.options[index];
    std::vector<std::string> sentences;
    if (!option.fault.empty()) {
        sentences.push_back(option.is_the_file_itself()
                                ? "ComfyUI will not load it; check it for the remedy."
                                : "ComfyUI will not load the result, for a fault that the source has too.");
        sentences.push_back(sentence_of(option.fault));
        return join(sentences, " ");
    }
    if (const auto& card = advice.machine.card; card && index == advice.recommended) {
        sentences = {why_recommended(advice, option, *card), tight_alternative(advice, option)};
        if (advice.fits_dense && !option.is_the_file_itself())
            sentences.emplace_back("The model also fits as it is, so converting is up to you.");
    } else if (card) {
        sentences = {fit_text(option.bytes, *card), support_sentence(option)};
    }
    if (option.is_fitted()) sentences.emplace_back("The model is read twice, first to choose each layer's format.");
    if (option.needs_update)
        sentences.push_back(fmt::format("It needs {}, which is newer than yours.", version_needed(option)));
    else if (const std::string needs = needs_text(option); !needs.empty())
        sentences.push_back("It needs " + needs + ".");
    // Those of the recommended option are among the notes.
    if (index != advice.recommended)
        std::ranges::transform(option.warnings, std::back_inserter(sentences), sentence_of);
    std::erase(sentences, "");
    return join(sentences, " ");
}

std::vector<std::string> advice_notes(const Survey& surveyed, const Advice& advice) {
    const Machine& machine = advice.machine;
    const bool has_options = !surveyed.outlines.empty();
    std::vector<std::string> notes;
    if (const ComfyVersion needed = first_version_for(surveyed.detected); machine.comfyui && needed > *machine.comfyui)
        notes.push_back(
            fmt::format("Your ComfyUI is too old for this model in any format: it needs {}.", needed.text()));
    if (!surveyed.doubt.empty()) notes.push_back("ComfyUI may not load this model in any format. " + surveyed.doubt);
    if (surveyed.is_lossy && has_options)
        notes.emplace_back("It is quantized already, and these errors come on top. The original is a better start.");

    if (surveyed.safetensors_obstacle) notes.push_back(obstacle_text(surveyed, *surveyed.safetensors_obstacle));
    else if (surveyed.gguf_obstacle) notes.push_back("No GGUF: " + obstacle_text(surveyed, *surveyed.gguf_obstacle));

    if (surveyed.detected.kind == ModelKind::Checkpoint)
        notes.emplace_back(
            "The sizes include its VAE and text encoders, which need not be on the card at the same time.");
    if (surveyed.detected.kind == ModelKind::TextEncoder)
        notes.emplace_back(
            "ComfyUI decodes a text encoder's layers even where their format is native, so quantizing it saves only "
            "memory.");
    if (advice.recommended) {
        for (const std::string& warning : advice.options[*advice.recommended].warnings)
            notes.push_back(sentence_of(warning));
    }
    for (std::string& note : notes) {
        if (!note.ends_with('.')) note += '.';
    }
    return notes;
}

}  // namespace ql
