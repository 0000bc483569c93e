// What only Windows does to files and their names.

#include "core/base/escaping.h"
#include "core/container/output_file.h"
#include "core/container/same_file.h"
#include "core/library/listing.h"
#include "core/os/calls_windows.h"
#include "core/os/paths.h"
#include "core/request/report_files.h"
#include "tests/support/check.h"

#include <atomic>
#include <thread>

namespace ql::test {
namespace {

/// As Python opens a file, which denies others its deletion.
os::Handle held_open(const Path& path) {
    return os::open_handle(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_EXISTING, 0);
}

struct Drives {
    Folder folder;
    CheckpointPtr source = Model{{weight(kLayer, {32, 256})}}.save(folder);
    PlanPtr plan = make_plan(source, everything("int8-convrot"));

    /// Converts into folders that do not exist yet, replaces that file, and finds it again.
    void check_folder(const Path& top, const Path& inner) {
        const Path output = top / inner / "output.safetensors";
        convert(plan, {output}, {});
        convert(plan, {.destination = output, .replace = true}, {});
        CHECK(Checkpoint::open(output.parent_path())->layers().size() == 1);
        CHECK(list_models(top, {}).files.size() == 2);
        CHECK(free_space(output).has_value());
        CHECK(is_same_file(output, folder.path() / inner / "OUTPUT.safetensors"));
        CHECK(DeleteFileW(os::long_path(output).c_str()) != 0);
        for (Path made = inner; !made.empty(); made = made.parent_path()) os::remove_empty_folder(top / made);
    }
};

TEST_CASE("a network path stays on the network") {
    for (const char* typed : {R"(\\nas\models\a)", "//nas/models/b/../a", R"(\\?\UNC\nas\models\a)"}) {
        CHECK(to_text(os::absolute(typed)) == R"(\\nas\models\a)");
        CHECK(to_text(os::normal(os::path_in(R"(C:\ComfyUI)", typed))) == R"(\\nas\models\a)");
    }
    CHECK(to_text(os::path_in(R"(\\nas\models\a\b)", R"(\c)")) == R"(\\nas\models\c)");
    CHECK(os::is_root(R"(\\nas\models\)"));
    CHECK(!os::is_root(R"(\\nas\models\a)"));
    CHECK(to_text(resolved_start(R"(\\localhost\no such share\a)")) == R"(\\localhost\no such share\a)");
}

TEST_CASE_FIXTURE(Drives, "a share takes an output, and is listed") {
    const std::wstring local = folder.path().native();
    check_folder(LR"(\\localhost\)" + local.substr(0, 1) + L"$" + local.substr(2), "new/folder");
}

TEST_CASE_FIXTURE(Drives, "so does a path of more than 260 characters") {
    check_folder(folder.path(), Path(std::wstring(80, L'\u6A21')) / std::wstring(200, L'a'));
}

TEST_CASE_FIXTURE(Drives, "a name that Windows would misread is refused") {
    CHECK_FAILS(convert(plan, {folder / "flux:fp8.safetensors"}, {}), Io, "Windows does not allow");
    CHECK_FAILS(convert(plan, {folder / "what?/a.safetensors"}, {}), Io, "Windows does not allow");
    CHECK_FAILS(convert(plan, {folder / "Aux.safetensors"}, {}), Io, "a device");
    CHECK(folder.names().size() == 1);
}

TEST_CASE_FIXTURE(Drives, "two spellings of one name are one output") {
    const OutputFile first({folder.path() / L"\u00C4.safetensors"}, 0);
    CHECK_FAILS(OutputFile({folder.path() / L"\u00E4.SAFETENSORS"}, 0), Refused, "another job");
    CHECK_FAILS(ReportFiles({}, {folder / "a.json", folder / "A.JSON"}), Usage, "two outputs");
}

TEST_CASE_FIXTURE(Drives, "reads at many offsets from many threads each get their own bytes") {
    std::string bytes(std::size_t{1} << 16U, '\0');
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i >> 8U);
    write_bytes(folder / "pages", bytes);
    const auto file = os::File::open(folder / "pages");
    std::atomic<int> wrong = 0;
    const auto read_pages = [&](unsigned step) {
        for (unsigned count = 0; count < 2000; ++count) {
            const auto page = static_cast<std::uint8_t>(count * step);
            std::uint8_t found = 0;
            if (file->read(page * 256U, {&found, 1}) != 1 || found != page) ++wrong;
        }
    };
    std::vector<std::jthread> threads;
    for (const unsigned step : {3, 5, 7, 11}) threads.emplace_back(read_pages, step);
    threads.clear();
    CHECK(wrong == 0);
}

TEST_CASE_FIXTURE(Drives, "a file that cannot be replaced is refused before any work") {
    const Path output = folder / "output.safetensors";
    write_bytes(output, "earlier");
    const JobContext context{.on_progress = [](const Progress&) { FAIL_CHECK("the job has started"); }};
    {
        const os::Handle comfyui = held_open(output);
        CHECK_FAILS(convert(plan, {.destination = output, .replace = true}, context), Io, "is open in a program");
    }
    SetFileAttributesW(output.c_str(), FILE_ATTRIBUTE_READONLY);
    CHECK_FAILS(convert(plan, {.destination = output, .replace = true}, context), Io, "read-only");
    SetFileAttributesW(output.c_str(), FILE_ATTRIBUTE_NORMAL);
    CHECK(read_bytes(output) == "earlier");
}

TEST_CASE_FIXTURE(Drives, "if it is opened during the job, the finished file is kept beside it") {
    const Path output = folder / "output.safetensors";
    write_bytes(output, "earlier");
    write_bytes(folder / "output-new.safetensors", "taken");
    os::Handle comfyui;
    const JobContext context{.on_progress = [&](const Progress&) { comfyui = held_open(output); }};
    CHECK_FAILS(convert(plan, {.destination = output, .replace = true}, context), Io, "output-new2.safetensors");
    CHECK(read_bytes(output) == "earlier");
    CHECK(read_bytes(folder / "output-new.safetensors") == "taken");
    CHECK(read_bytes(folder / "output-new2.safetensors") ==
          read_bytes(convert(plan, {folder.fresh()}, {}).destination));
}

TEST_CASE("the system's words go within a sentence") {
    const std::string text = os::error_text(ERROR_FILE_NOT_FOUND);
    CHECK(printable(text) == text);
    CHECK(!text.ends_with('.'));
    CHECK(os::error_text(0x2FFFFFFF) == "Windows error 805306367");
}

}  // namespace
}  // namespace ql::test
