#pragma once

#include "app/cli/console.h"

// Each command returns its exit status, or throws for status 2.
namespace ql::cli {

int run_advise(const Options& options, Console& console);
int run_list(const Options& options, Console& console);
int run_inspect(const Options& options, Console& console);
int run_measure(const Options& options, Console& console);
int run_convert(const Options& options, Console& console);
int run_batch(const Options& options, Console& console);
int run_presets(const Options& options, Console& console);
int run_save_preset(const Options& options, Console& console);
int run_compare(const Options& options, Console& console);
int run_check(const Options& options, Console& console);
int run_repair(const Options& options, Console& console);
int run_recipes(const Options& options, Console& console);
int run_formats(const Options& options, Console& console);
int run_cards(const Options& options, Console& console);
int run_devices(const Options& options, Console& console);
int run_selftest(const Options& options, Console& console);
int run_demo(const Options& options, Console& console);
int run_install_node(const Options& options, Console& console);
int run_completion(const Options& options, Console& console);

/// For a command whose result is one table, which JSON has under `key`.
void print_listing(const Options& options, Console& console, const char* key, const Table& table);
/// For one whose result is the text of a file, with or without --json.
void print_document(const std::string& text, Console& console);
void print_written(const Path& path, const std::string& line, Console& console);

}  // namespace ql::cli
