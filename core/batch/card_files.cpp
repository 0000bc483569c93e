#include "core/batch/card_files.h"

#include "core/base/text.h"
#include "core/batch/model_card.h"
#include "core/container/input_file.h"
#include "core/container/report_file.h"
#include "core/os/paths.h"
#include "core/os/system.h"

#include <functional>

namespace ql {
namespace {

constexpr std::string_view kBodyStart =
    "<!-- Quantlens rewrites all from here to its closing comment. Add your own text outside. -->";
constexpr std::string_view kBodyEnd = "<!-- End of what Quantlens rewrites. -->";
/// Among the ledger's own files.
constexpr const char* kBodyKey = "generated part";

std::string numbered_name(const Path& name, int number) {
    return number == 1 ? to_text(name)
                       : fmt::format("{}-{}{}", to_text(name.stem()), number, to_text(name.extension()));
}

/// Nothing if the name is free. What is no regular file counts as empty, which is never one of ours.
std::optional<std::string> text_at(const Path& path) {
    if (os::is_link(path)) return "";
    const os::Kind kind = os::kind_of(path);
    if (kind == os::Kind::Missing) return std::nullopt;
    return kind == os::Kind::File ? read_text_file(InputFile(path)) : "";
}

/// Editors and Git change the ends of lines by themselves.
bool is_ours(const Ledger& ledger, const std::string& key, std::string_view text) {
    const auto own = ledger.own_files.find(key);
    return own != ledger.own_files.end() && own->second == os::sha256_of(replace_all(text, "\r\n", "\n"));
}

std::string plot_name_in(const Path& folder, const Ledger& ledger) {
    for (int number = 1;; ++number) {
        std::string name = numbered_name("size-and-error.svg", number);
        const std::optional<std::string> text = text_at(folder / name);
        if (!text || is_ours(ledger, name, *text)) return name;
    }
}

/// The card with a new generated part, unless the user has edited the old one.
std::optional<std::string> with_new_body(std::string card, const std::string& body, const Ledger& ledger) {
    const std::size_t mark = card.find(kBodyStart);
    // The last, since a file's name could spell it too.
    const std::size_t end = card.rfind(kBodyEnd);
    if (mark == std::string::npos || end == std::string::npos || end < mark) return std::nullopt;
    const std::size_t start = mark + kBodyStart.size();
    if (!is_ours(ledger, kBodyKey, card.substr(start, end - start))) return std::nullopt;
    const bool has_windows_lines = card.find("\r\n") != std::string::npos;
    return card.replace(start, end - start, has_windows_lines ? replace_all(body, "\n", "\r\n") : body);
}

struct CardFile {
    std::string name;
    std::string text;
    bool is_all_ours = false;
};

CardFile card_file_in(const Path& folder, const ModelCard& card, const Ledger& ledger) {
    for (int number = 1;; ++number) {
        const std::string name = numbered_name(kCardName, number);
        const std::optional<std::string> found = text_at(folder / name);
        if (!found || is_ours(ledger, name, *found))
            return {name, fmt::format("{}\n{}{}{}\n", card.head, kBodyStart, card.body, kBodyEnd), true};
        if (const std::optional<std::string> merged = with_new_body(*found, card.body, ledger)) return {name, *merged};
    }
}

}  // namespace

Path write_ledger_and_card(const Path& folder, Ledger ledger) {
    const std::string plot_name = plot_name_in(folder, ledger);
    std::vector<LedgerEntry> sound = ledger.entries;
    std::erase_if(sound, std::mem_fn(&LedgerEntry::is_spoilt));
    const std::string plot = size_and_error_plot(sound);
    const ModelCard card = model_card(sound, plot_name);
    const CardFile file = card_file_in(folder, card, ledger);
    ledger.own_files = {{plot_name, os::sha256_of(plot)}, {kBodyKey, os::sha256_of(card.body)}};
    if (file.is_all_ours) ledger.own_files[file.name] = os::sha256_of(file.text);

    write_ledger(folder, ledger);
    write_report_file(folder / plot_name, plot);
    write_report_file(folder / file.name, file.text);
    return folder / file.name;
}

}  // namespace ql
