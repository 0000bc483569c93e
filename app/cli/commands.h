#pragma once

#include "app/cli/console.h"

// Each command returns its exit status, or throws for status 2.
namespace ql::cli {

int run_advise(const Options& options, Console& console);
int run_inspect(const Options& options, Console& console);
int run_measure(const Options& options, Console& console);
int run_convert(const Options& options, Console& console);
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

}  // namespace ql::cli
