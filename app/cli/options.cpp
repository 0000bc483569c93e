#include "app/cli/options.h"

#include "app/cli/examples.h"
#include "app/cli/slips.h"
#include "core/base/error.h"
#include "core/base/spelling.h"
#include "core/report/documents.h"

#include <CLI/CLI.hpp>

namespace ql::cli {
namespace {

/// Unsigned options would otherwise take -1 for a huge number.
const CLI::Validator& whole_number() {
    static const CLI::Validator validator(
        [](const std::string& text) { return is_number(text) ? "" : "'" + text + "' is not a whole number"; }, "");
    return validator;
}

void add_job_options(CLI::App& command, Options& options, bool with_device) {
    if (with_device)
        command.add_option("--device", options.device, "auto, cpu, cuda or cuda:N (default auto)")->type_name("DEVICE");
    command.add_option("--threads", options.threads, "Threads to use (default: all cores)")
        ->type_name("N")
        ->check(whole_number());
}

constexpr const char* kSourceHelp =
    "A safetensors or GGUF file, a pickle, a shard index, or the folder of a model or a pipeline";

CLI::Option* add_state_dict(CLI::App& command, Options& options) {
    return command.add_option("--state-dict", options.state_dict, "Which dict of a pickle to read, if it has several")
        ->type_name("KEY");
}

CLI::Option* add_adapters(CLI::App& command, Options& options) {
    return command
        .add_option("--lora", options.adapters,
                    "Merge an adapter at the strength S, and at E into text encoders; repeatable")
        ->type_name("FILE[:S[:E]]")
        ->allow_extra_args(false);
}

void add_source_steps(CLI::App& command, Options& options, const std::string& group) {
    add_state_dict(command, options)->group(group);
    const auto option = [&](const char* name, auto& value, const char* type, const std::string& help) {
        command.add_option(name, value, help)->type_name(type)->allow_extra_args(false)->group(group);
    };
    option("--part", options.part, "PART",
           "Of an all-in-one file or a pipeline: diffusion, vae or text-encoder[:NAME]");
    option("--names", options.names, "WHOSE", "comfyui, or source (the default, but for a --part and for GGUF)");
    add_adapters(command, options)->group(group);
}

void add_metadata_options(CLI::App& command, Options& options) {
    const std::string group = "Editing the metadata";
    command.add_option("--set-metadata", options.set_metadata, "Add or replace an entry; repeatable")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false)
        ->group(group);
    command.add_option("--drop-metadata", options.drop_metadata, "Drop the entries whose key matches; repeatable")
        ->type_name("RE")
        ->allow_extra_args(false)
        ->group(group);
    command
        .add_flag("--strip-private", options.strip_private,
                  "Drop workflows, prompts, local paths, captions and stale hashes")
        ->group(group);
}

CLI::Option* add_calibration(CLI::App& command, Options& options, const std::string& purpose) {
    return command
        .add_option("--calibration", options.calibration,
                    "What the layers are fed, from the ComfyUI node or an importance matrix: " + purpose)
        ->type_name("FILE")
        ->check([](const std::string& path) { return path.empty() ? "the name is empty" : ""; });
}

void add_selection(CLI::App& command, Options& options) {
    const std::vector<std::string> names = names_of(offered_formats());
    const auto option = [&](const char* name, auto& value, const char* type, const std::string& help) {
        return command.add_option(name, value, help)
            ->type_name(type)
            ->allow_extra_args(false)
            ->group("Choosing layers and formats");
    };
    option("--format", options.formats, "F[,F...]", join(names, ", ") + " (default int8-convrot)")->delimiter(',');
    option("--recipe", options.recipe, "NAME|FILE", "Which layers to quantize (default auto: by the model's family)");
    option("--like", options.like, "REFERENCE", "Take each layer's format and group size from a quantized file");
    option("--include", options.include, "RE", "Also quantize the matrices whose name matches; repeatable");
    option("--exclude", options.exclude, "RE", "Keep the layers whose name matches as they are; repeatable");
    option("--pin", options.pins, "LAYER=F", "Give one layer a format, or 'keep'; repeatable");
    option("--cast-kept", options.cast_kept, "F", "Cast the floats that the recipe keeps to bf16, fp16 or fp32");
    option("--groupsize", options.group_size, "N", "Rotation group (default: the largest of 256, 64, 16 that fits)")
        ->check(whole_number());
    auto* scales =
        option("--scales", options.scales, "HOW", "standard (as published files), mseclip, or search (least error)");
    command.add_flag("--mseclip", options.mseclip, "The same as --scales mseclip")
        ->excludes(scales)
        ->group(scales->get_group());
    add_calibration(command, options, "rounds, measures and fits by it")->group(scales->get_group());
    option("--rounding", options.rounding, "HOW", "nearest, or calibrated (the default with --calibration)");
    command.add_flag("--requantize", options.requantize, "Allow quantizing layers that are already quantized")
        ->group(scales->get_group());
    command
        .add_flag("--no-int8-attention", options.no_int8_attention, "Leave out the recipe's attention config tensors")
        ->group(scales->get_group());
    option("--markers", options.markers, "WHERE", "tensors (default), header or both");
    option("--expect-tensors", options.expect_tensors, "N", "Refuse unless the source has N tensors")
        ->check(whole_number());
    option("--expect-layers", options.expect_layers, "N", "Refuse unless the plan quantizes N layers")
        ->check(whole_number());
    option("--component", options.component, "dit|te", "Take that part of a MOSS-Image pipeline folder");
    option("--mode", options.mode, "int8|int4", "The same as --format int8-convrot or w4a4")->excludes("--format");
}

void add_goal(CLI::App& command, Options& options) {
    auto* size = command
                     .add_option("--target-size", options.target_size,
                                 "The mix of the listed formats with the least error that fits, such as 11GB")
                     ->type_name("SIZE");
    command.add_option("--max-error", options.max_error, "Per layer, the smallest listed format within this error")
        ->type_name("REL_L2")
        ->excludes(size);
}

void add_convert(CLI::App& command, Options& options) {
    auto* source = command.add_option("SRC", options.first, kSourceHelp);
    auto* destination =
        command.add_option("DST", options.second, "Default: SRC's name with its precision word replaced");
    command.add_option("--src", options.first, "The same as SRC")->type_name("SRC")->excludes(source);
    command.add_option("-o,--output,--dst,--out", options.second, "The same as DST")
        ->type_name("DST")
        ->excludes(destination);
    add_source_steps(command, options, "Preparing the source");
    add_selection(command, options);
    add_metadata_options(command, options);
    add_goal(command, options);
    command.add_option("--compare", options.compare, "Require REF's keys, shapes and dtypes, and report the agreement")
        ->type_name("REF");
    command.add_option("--receipt", options.receipt, "Verify the output, and write hashes, recipe and errors as JSON")
        ->type_name("FILE");
    command.add_option("--save-recipe", options.save_recipe, "Write the recipe with these options folded in")
        ->type_name("FILE");
    command
        .add_option("--comfyui-commit", options.comfyui_commit, "Recorded in the metadata by recipes that ask for it")
        ->type_name("TEXT");
    command.add_flag("--stats", options.stats, "List each layer's errors, the largest included");
    command.add_flag("--quick", options.quick, "Decode quantized layers without scanning them for damage");
    command.add_flag("--dry-run", options.dry_run, "Show the plan and the exact size; write no checkpoint");
    command.add_flag("--force", options.force, "Replace an existing DST (never a source)");
    add_job_options(command, options, true);
}

void add_batch(CLI::App& command, Options& options) {
    const auto option = [&](const char* name, auto& value, const char* type, const std::string& help) {
        return command.add_option(name, value, help)->type_name(type)->allow_extra_args(false);
    };
    command.add_option("FILE", options.files, "The models");
    option("-o,--output", options.second, "DIR", "The folder for the outputs and the model card");
    option("--preset", options.presets, "NAME|FILE",
           "Also make this saved variant, with only its own choices; repeatable")
        ->delimiter(',');
    option("--name-pattern", options.name_pattern, "PATTERN",
           "Of {model}, {variant} and {folder} (default {model}_{variant})");
    option("--base-model", options.base_models, "OWNER/NAME",
           "The original on the Hugging Face Hub, for the card; repeatable");
    option("--load", options.load, "FILE", "Start from a saved batch");
    option("--save", options.save, "FILE", "Also save this batch, for --load or the window");
    add_source_steps(command, options, "Preparing the sources");
    command.get_option("--names")->description("comfyui (the default) or source");
    add_selection(command, options);
    command.get_option("--lora")->group(command.get_option("--format")->get_group());
    command.get_option("--format")
        ->description("A variant for each of these formats, or with a goal one fit of them; see 'formats'");
    add_goal(command, options);
    add_metadata_options(command, options);
    command.add_flag("--dry-run", options.dry_run, "Show the plans, their warnings and the space; write no checkpoint");
    command.add_flag("--force", options.force, "Replace the files that are in the way (never a source)");
    add_job_options(command, options, true);
}

void add_save_preset(CLI::App& command, Options& options) {
    command.add_option("NAME", options.first, "Its name, which {variant} stands for in a batch")->required();
    add_adapters(command, options);
    add_selection(command, options);
    add_goal(command, options);
    add_metadata_options(command, options);
    command.add_flag("--force", options.force, "Replace a preset of that name");
}

void add_advise(CLI::App& command, Options& options) {
    command.add_option("--gpu", options.gpu, "The card that will run it, such as 'RTX 3060' (default: the one here)")
        ->type_name("NAME");
    command.add_option("--vram", options.vram, "Its memory, such as 12GB (default: the usual one)")->type_name("SIZE");
    command.add_option("--comfyui", options.comfyui, "The version of your ComfyUI (default: the newest)")
        ->type_name("VERSION");
    add_source_steps(command, options, "Preparing the source");
    add_job_options(command, options, false);
}

void add_commands(CLI::App& app, Options& options) {
    const auto command = [&](const char* name, const char* help, bool has_table) -> CLI::App& {
        CLI::App& added = *app.add_subcommand(name, help);
        added.footer(examples_for(name));
        added.add_flag("--json", options.json, "Print one JSON document");
        if (has_table) added.add_option("--csv", options.csv, "Also write the table as CSV")->type_name("FILE");
        return added;
    };
    const auto takes_file = [&](CLI::App& added, const char* name = "FILE") -> CLI::App& {
        added.add_option(name, options.first, kSourceHelp)->required();
        return added;
    };
    const auto takes_files = [&](CLI::App& added) -> CLI::App& {
        takes_file(added).add_option("MORE", options.files, "Further files, each with its own report");
        return added;
    };
    add_advise(takes_file(command("advise", "Say what to make of a model for your card", true)), options);
    command("list", "Say what each model under a folder is, from headers alone", true)
        .add_option("DIR", options.first, "A ComfyUI, or any folder of models")
        ->required();
    add_job_options(*app.get_subcommand("list"), options, false);
    add_source_steps(takes_files(command("inspect", "List the layers, from headers alone", true)), options,
                     "Preparing the source");

    CLI::App& measure = takes_file(command("measure", "Show the errors of a conversion; write nothing", true));
    add_source_steps(measure, options, "Preparing the source");
    add_selection(measure, options);
    add_job_options(measure, options, true);

    add_convert(command("convert", "Quantize, decode, rename, split or merge a checkpoint", true), options);
    add_batch(command("batch", "Convert several models into several variants, with a model card", true), options);
    add_save_preset(command("save-preset", "Keep a format or a fit, with its choices, under a name", false), options);
    command("presets", "List the saved presets, or print one", true)
        .add_option("NAME", options.first, "The preset to print");

    CLI::App& compare = takes_file(
        command("compare", "Show how checkpoints differ from a reference, and grade them", true), "REFERENCE");
    compare.add_option("CANDIDATE", options.candidates, "One or more checkpoints to hold against it")->required();
    compare.add_option("--tolerance", options.tolerance, "Give status 0 if every layer is within this error")
        ->type_name("REL_L2");
    compare.add_option("--html", options.html, "Also write one self-contained page")->type_name("FILE");
    auto* gpu = compare.add_option("--gpu", options.gpu, "Of several, also name the best that fits this card")
                    ->type_name("NAME");
    compare.add_option("--vram", options.vram, "Its memory, if not the usual one")->type_name("SIZE")->needs(gpu);
    add_calibration(compare, options, "gives each layer's output error");
    add_source_steps(compare, options, "Preparing all files (adapters go into REFERENCE alone)");
    add_job_options(compare, options, true);

    CLI::App& check =
        takes_files(command("check", "Say whether ComfyUI will load a checkpoint, and if not, why", true));
    check.add_flag("--quick", options.quick, "Skip the data scan");
    add_state_dict(check, options);
    add_job_options(check, options, false);

    CLI::App& repair =
        takes_file(command("repair", "Write a mended copy, leaving the weights' bytes alone", false), "SRC");
    auto* destination = repair.add_option("DST", options.second, "The file to write");
    repair.add_option("-o,--output", options.second, "The same as DST")->type_name("DST")->excludes(destination);
    repair.add_option("--assume", options.assume, "The format of undeclared layers, such as nvfp4 or int8-convrot:64")
        ->type_name("FORMAT");
    repair
        .add_option("--overrule", options.overrule,
                    "Also give the assumed format to the int8 layers that match; repeatable")
        ->type_name("RE")
        ->allow_extra_args(false);
    repair.add_flag("--quick", options.quick, "Skip the data scan for faults that remain");
    repair.add_flag("--dry-run", options.dry_run, "List the changes; write nothing");
    repair.add_flag("--force", options.force, "Replace an existing DST (never a source)");
    add_state_dict(repair, options);
    add_job_options(repair, options, false);

    command("recipes", "List the built-in recipes, or print one to edit", true)
        .add_option("NAME", options.first, "The recipe to print");
    command("formats", "List the formats that can be written", true);
    command("cards", "List the cards that advise knows", true);
    command("devices", "List the CPU and the GPUs", true);

    CLI::App& selftest = command("selftest", "Hold every instruction set and GPU against the scalar code", true);
    selftest.add_option("--device", options.device, "Test only this device, and fail if it is missing")
        ->type_name("DEVICE");
    selftest.add_flag("--benchmark", options.benchmark, "Also time the GPU kernels beside a copy within the card");

    command("install-node", "Copy the calibration node into a ComfyUI, over any earlier version", false)
        .add_option("DIR", options.first, "The folder of that ComfyUI")
        ->required();

    command("completion", "Print the script that completes commands, formats and recipes in bash and zsh", false);

    CLI::App& demo = command("demo", "Write a small checkpoint to try things on", false);
    demo.add_option("DIR", options.first, "The folder to write it in")->required();
    demo.add_option("--blocks", options.blocks, "Write N full-size blocks of 436 MB instead, for benchmarks")
        ->type_name("N")
        ->check(whole_number());

    for (const char* name : {"list", "inspect", "measure", "convert", "compare"})
        app.get_subcommand(name)->add_flag("--full", options.full, "Leave nothing out on a terminal, as in a pipe");
}

/// The nearest flag to the first argument that looks like one and is none.
std::string flag_suggestion(const CLI::App& command) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : command.get_options()) {
        for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
    }
    for (const std::string& argument : command.remaining()) {
        if (argument.starts_with('-')) return suggestion(argument.substr(0, argument.find('=')), flags);
    }
    return "";
}

[[noreturn]] void refuse_command(CLI::App& app, const std::string& typed) {
    std::vector<std::string> names;
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    const std::string cause =
        typed.empty() ? "a command is needed" : fmt::format("'{}' is not a command{}", typed, suggestion(typed, names));
    fail(ErrorCode::Usage, "{}; choose from {}, or see --help", cause, join(names, ", "));
}

std::string option_before_destination(const CLI::App& command) {
    const std::vector<CLI::Option*>& order = command.parse_order();
    const auto found = std::ranges::find(order, "DST", [](const CLI::Option* option) { return option->get_name(); });
    return found != order.end() && found != order.begin() ? (*std::prev(found))->get_name() : "";
}

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> arguments) {
    Options options;
    CLI::App app("Inspect, quantize, compare and repair safetensors and GGUF checkpoints for ComfyUI.",
                 "quantlens-cli");
    app.footer(examples_for(""));
    app.set_version_flag("--version", fmt::format("quantlens-cli {}", program_version()));
    app.allow_windows_style_options(false);
    app.require_subcommand(1);
    add_commands(app, options);
    const std::string first = arguments.empty() ? "" : arguments.front();
    try {
        join_format_list(arguments);
        std::ranges::reverse(arguments);
        app.parse(arguments);
    } catch (const CLI::ParseError& error) {
        if (error.get_exit_code() == 0) {
            app.exit(error);
            return std::nullopt;
        }
        if (app.get_subcommands().empty()) refuse_command(app, first);
        const CLI::App& command = *app.get_subcommands().front();
        fail(ErrorCode::Usage, "{}{}; see 'quantlens-cli {} --help'", error.what(), flag_suggestion(command),
             command.get_name());
    }

    const CLI::App& command = *app.get_subcommands().front();
    options.command = command.get_name();
    options.option_before_second = option_before_destination(command);
    options.device = lower_case(options.device);
    return options;
}

}  // namespace ql::cli
