// The commands that take many files, and what a terminal gets, on the real program.

#include "tests/app/process.h"
#include "tests/support/check.h"
#include "tests/support/sources.h"

#include <fcntl.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <array>
#include <csignal>
#include <cstdlib>

namespace ql::test {
namespace {

/// Only for a child between fork and exec, which has one thread.
void set_variable(const char* name, const std::string& value) {
    ::setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

struct Storeroom {
    Folder folder;

    Storeroom() {
        small_flux().write(folder / "a.safetensors");
        small_flux().write(folder / "b.safetensors");
        write_bytes(folder / "bad.safetensors", "<html>");
    }

    Process::Outcome call(const std::vector<std::string>& arguments) const {
        return run(folder, arguments, [this] { set_variable("XDG_CONFIG_HOME", to_text(folder / ".config")); });
    }

    Json document(std::vector<std::string> arguments, int status = 0) const {
        arguments.emplace_back("--json");
        const Process::Outcome outcome = call(arguments);
        CHECK_MESSAGE(outcome.status == status, join(arguments, " "), ": ", outcome.err);
        return Json::parse(outcome.out);
    }

    /// What it prints on a terminal.
    std::string on_terminal(const std::vector<std::string>& arguments, const std::string& no_colour = "") const {
        const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
        std::array<char, 4096> buffer{};
        REQUIRE((::grantpt(terminal) == 0 && ::unlockpt(terminal) == 0 &&
                 ::ptsname_r(terminal, buffer.data(), buffer.size()) == 0));
        const int screen = ::open(buffer.data(), O_WRONLY | O_NOCTTY | O_CLOEXEC);
        const Process process(folder, arguments, [&] {
            ::dup2(screen, STDOUT_FILENO);
            set_variable("TERM", "xterm");
            set_variable("NO_COLOR", no_colour);
        });
        ::close(screen);

        std::string text;
        for (ssize_t count = 0; (count = ::read(terminal, buffer.data(), buffer.size())) > 0;)
            text.append(buffer.data(), count);
        ::close(terminal);
        CHECK(process.wait().status == 0);
        return replace_all(text, "\r", "");
    }
};

std::string states_in(const Json& report) {
    std::vector<std::string> states;
    for (const Json& job : report["jobs"]) states.push_back(job["state"]);
    return join(states, " ");
}

TEST_CASE_FIXTURE(Storeroom, "list gives status 0 and a row for each file, good or bad") {
    const Json files = document({"list", "."})["files"];
    REQUIRE(files.size() == 3);
    CHECK(files[0]["path"] == "./a.safetensors");
    CHECK(files[0]["kind"] == "diffusion-model");
    CHECK(files[0]["family"] == "flux");
    CHECK(files[0]["bytes"] == std::filesystem::file_size(folder / "a.safetensors"));
    CHECK(files[0]["errors"] == 0);
    CHECK(files[1]["version_of"] == files[0]["path"]);
    CHECK(files[2]["errors"] == 1);
    CHECK(document({"list", "nowhere"}, 2)["error"]["code"] == "io");
}

TEST_CASE_FIXTURE(Storeroom, "several files give their usual reports, and the worst status") {
    for (const char* command : {"inspect", "check"}) {
        Json second = document({command, "a.safetensors", "b.safetensors"})["files"][1];
        CHECK(second["path"] == "b.safetensors");
        second.erase("path");
        CHECK(second == document({command, "b.safetensors"}));

        const Json files = document({command, "missing.sft", "a.safetensors", "--csv", "t.csv"}, 2)["files"];
        CHECK(files[0]["error"]["code"] == "io");
        CHECK(files[1]["kind"] == "diffusion-model");
        CHECK(read_bytes(folder / "t.csv").starts_with("file,"));
        CHECK(document({command, "a.safetensors", "bad.safetensors", "--csv", "bad.safetensors"}, 2)["error"]["code"] ==
              "refused");
    }
    document({"check", "bad.safetensors", "a.safetensors"}, 1);
    small_flux().write(folder / "[x]");
    document({"inspect", "[x]"});
}

TEST_CASE_FIXTURE(Storeroom, "a terminal gets a summary in colour, and a pipe all in none") {
    for (const std::vector<std::string>& command :
         std::vector<std::vector<std::string>>{{"inspect", "a.safetensors"},
                                               {"measure", "a.safetensors", "--format", "fp8,w4a8"},
                                               {"convert", "a.safetensors", "--dry-run"}}) {
        const std::string piped = call(command).out;
        CHECK_FALSE(has(piped, "\x1b"));
        CHECK_HOLDS(on_terminal(command), "\x1b[");
        const std::string brief = on_terminal(command, "1");
        CHECK_FALSE(has(brief, "\x1b"));
        CHECK_HOLDS(brief, "--full lists");
        CHECK(brief.size() < piped.size());

        std::vector<std::string> full = command;
        full.emplace_back("--full");
        CHECK(on_terminal(full, "1") == piped);
    }
    CHECK(on_terminal({"inspect", "a.safetensors", "--json"}) == call({"inspect", "a.safetensors", "--json"}).out);
}

TEST_CASE_FIXTURE(Storeroom, "a batch takes formats and presets, goes past a bad file, and can be saved") {
    document({"save-preset", "small", "--format", "int8-convrot,w4a8", "--max-error", "8%"});
    CHECK(document({"save-preset", "small"}, 2)["error"]["code"] == "exists");
    CHECK(document({"presets"})["presets"][0]["name"] == "small");

    const std::vector<std::string> batch{"batch", "bad.safetensors", "a.safetensors", "-o",     "out",       "--format",
                                         "fp8",   "--preset",        "small",         "--save", "saved.json"};
    const auto first_run = document(batch, 2);
    CHECK(states_in(first_run) == "failed failed written written");
    CHECK(first_run["jobs"][2]["device_shares"][0]["share"] == 1);
    CHECK(states_in(document({"batch", "--load", "saved.json"}, 2)) == "failed failed skipped skipped");
    document({"convert", "a.safetensors", "alone.sft", "--format", "int8-convrot,w4a8", "--max-error", "8%"});
    CHECK(read_bytes(folder / "alone.sft") == read_bytes(folder / "out/a_small.safetensors"));

    const Json lost_option =
        document({"batch", "a.safetensors", "-o", "out", "--preset", "small", "--exclude", "mlp"}, 2);
    CHECK_HOLDS(lost_option["error"]["message"], "would not reach it");
    document({"batch", "a.safetensors", "b.safetensors", "-o", "none", "--name-pattern", "same"}, 2);
    document({"batch", "a.safetensors", "-o", "none", "--dry-run"});
    CHECK_FALSE(std::filesystem::exists(folder / "none"));
}

TEST_CASE_FIXTURE(Storeroom, "no table or saved batch replaces what the command reads") {
    write_bytes(folder / "recipe.json", call({"recipes", "flux"}).out);
    write_bytes(folder / "preset.json", R"({"version": 1, "format": "fp8"})");
    write_bytes(folder / "extra_model_paths.yaml", "# mine");
    document({"batch", "a.safetensors", "-o", "out", "--recipe", "recipe.json", "--dry-run", "--save", "b.json"});
    document({"batch", "--load", "b.json", "--dry-run", "--save", "b.json"});
    for (const std::vector<std::string>& command : std::vector<std::vector<std::string>>{
             {"batch", "--load", "b.json", "--save", "recipe.json"},
             {"batch", "--load", "b.json", "--csv", "b.json"},
             {"batch", "--load", "b.json", "--preset", "preset.json", "--save", "preset.json"},
             {"list", ".", "--csv", "extra_model_paths.yaml"}}) {
        const std::string before = read_bytes(folder / command.back());
        CHECK(document(command, 2)["error"]["code"] == "refused");
        CHECK(read_bytes(folder / command.back()) == before);
    }
    document({"batch", "a.safetensors", "-o", "out", "--format", "fp8", "--csv", "out/a_fp8.safetensors"}, 2);
    document({"batch", "--load", "b.json", "--part", "vae"}, 2);
    CHECK_FALSE(std::filesystem::exists(folder / "out"));
}

TEST_CASE_FIXTURE(Storeroom, "a batch that is interrupted or killed goes on with the same command") {
    document({"batch", "a.safetensors", "-o", "out", "--format", "q4_k"});
    const std::vector<std::string> batch{"batch", "a.safetensors", "b.safetensors", "-o",
                                         "out",   "--format",      "q4_k,q3_k,q2_k"};
    for (const int signal : {SIGINT, SIGKILL}) {
        const Process process(folder, batch);
        process.stop_mid_job();
        process.send(signal);
        process.send(SIGCONT);
        CHECK(process.wait().status != 0);
        CHECK_FALSE(std::filesystem::exists(folder / "out/b_q2_k.gguf"));
    }
    // A kill between an output's last byte and its entry in the ledger leaves a file that nothing vouches for.
    std::vector<std::string> forced = batch;
    forced.emplace_back("--force");
    const std::string states = states_in(document(forced));
    CHECK(states.starts_with("skipped"));
    CHECK(states.ends_with("written"));
    CHECK_FALSE(has(join(folder.names(), " "), "partial"));
}

TEST_CASE_FIXTURE(Storeroom, "each command's help has examples, and each example parses") {
    const std::string help = call({"--help"}).out;
    int commands = 0;
    const Regex listed("^  ([a-z][a-z-]+)  +[A-Z].*");
    for (const std::string_view line : split(help, '\n')) {
        const std::optional<std::string> command = listed.replaced(line, "$1");
        if (!command) continue;
        ++commands;
        const std::string text = call({*command, "--help"}).out;
        CHECK_HOLDS(text, "Examples:\n  quantlens-cli " + *command);
        for (const std::string_view example : split(text, '\n')) {
            if (!example.starts_with("  quantlens-cli ") || *command == "selftest") continue;
            std::vector<std::string> arguments;
            const std::string unquoted =
                replace_all(replace_all(replace_all(example.substr(16), "'RTX ", "RTX"), " Ti'", "Ti"), "'", "");
            for (const std::string_view word : split(unquoted, ' ')) arguments.emplace_back(word);
            CHECK_MESSAGE(!has(call(arguments).err, "--help"), unquoted);
        }
    }
    CHECK(commands == 19);
}

TEST_CASE_FIXTURE(Storeroom, "the shell completes commands, flags, formats, recipes and presets") {
    document({"save-preset", "$(touch hit) small"});
    write_bytes(folder / "script", call({"completion"}).out);
    const auto completed = [&](const std::string& words) {
        const std::string line = fmt::format(
            "source ./script; COMP_WORDS=({} {}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _quantlens_cli $COMP_WORDS "
            "\"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo "
            "\"${{COMPREPLY[*]}}\"",
            to_text(program_folder() / "quantlens-cli"), words);
        return run(folder, {},
                   [&] {
                       set_variable("XDG_CONFIG_HOME", to_text(folder / ".config"));
                       ::execlp("bash", "bash", "-c", line.c_str(), nullptr);
                   })
            .out;
    };
    CHECK(completed("li") == "list\n");
    CHECK(completed("batch --base") == "--base-model\n");
    CHECK(completed("convert --format fp8,nv") == "fp8,nvfp4\n");
    CHECK(completed("convert --format = mx") == "mxfp8\n");
    CHECK(completed("convert --recipe chr") == "chroma\n");
    CHECK_HOLDS(completed("batch --preset ''"), "hit\\)\\ small");
    CHECK_FALSE(std::filesystem::exists(folder / "hit"));
}

}  // namespace
}  // namespace ql::test
