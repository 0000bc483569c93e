// What batches have finished in a folder. It is uploaded with that folder, and so holds nothing private.
#pragma once

#include "core/base/path.h"
#include "core/runtime/job.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ql {

constexpr int kLedgerVersion = 1;
constexpr const char* kLedgerName = ".quantlens-ledger.json";

struct LedgerEntry {
    std::string name;  ///< Of the file, in the ledger's folder.
    std::uint64_t bytes = 0;
    std::int64_t modified = 0;
    std::string sha256{};
    std::string plan_digest{};
    std::string inputs_hash{};  ///< Of the hashes of its source, its adapters and its calibration.
    bool is_spoilt = false;     ///< The file, as it was at `modified`, does not have that SHA-256.

    // For the card.
    std::string source{};
    std::string source_sha256{};
    std::vector<std::string> base_models{};
    std::vector<std::string> adapters{};  ///< Those merged into it, such as "style.safetensors at 0.8".
    std::string program_version{};
    std::string formats{};
    std::string comfyui{};
    std::string node{};
    std::string command{};
    std::optional<double> mean_error{};  ///< Both are empty if nothing was quantized.
    std::optional<double> worst_error{};
    std::optional<double> predicted_error{};
    bool has_lossy_source = false;
    bool has_hidden_edits = false;  ///< The command leaves out edits of the metadata.
};

struct Ledger {
    std::vector<LedgerEntry> entries{};
    /// The SHA-256 of the card, of its generated part and of its plot, as we wrote them. Only those may be written
    /// over.
    std::map<std::string, std::string> own_files{};

    /// Null if there is none of that name.
    const LedgerEntry* find(const std::string& name) const;
    void enter(LedgerEntry entry);
    /// Those that were named for earlier outputs of that source.
    std::vector<std::string> base_models_of(const std::string& source, const std::string& source_sha256) const;
};

/// Empty for a folder that has none.
Ledger read_ledger(const Path& folder);
void write_ledger(const Path& folder, const Ledger& ledger);
/// Drops the entries whose files are gone. A file with a new time, as after a copy, is hashed, and may prove spoilt.
/// Returns whether the ledger changed.
bool update_ledger(const Path& folder, Ledger& ledger, const JobContext& context);

}  // namespace ql
