#include "core/base/error.h"
#include "core/base/path.h"
#include "core/os/paths.h"
#include "core/os/system.h"

// clang-format off: windows.h must come first
#include <windows.h>
#include <bcrypt.h>
#include <shellapi.h>
// clang-format on

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <thread>

namespace ql::os {
namespace {

std::atomic<bool> interrupt_seen{false};
/// The shell shares the console, and would go on in UTF-8.
std::atomic<UINT> earlier_code_page{0};

/// Where Ctrl-C ends the program at once.
BOOL WINAPI on_sudden_end(DWORD /*event*/) {
    if (earlier_code_page != 0) SetConsoleOutputCP(earlier_code_page);
    return FALSE;
}

/// PowerShell completes a folder as 'C:\my models\', and Windows takes the last backslash to escape the quote.
std::wstring without_escaped_quote(const std::wstring& argument) {
    if (!argument.ends_with(L'"')) return argument;
    const std::wstring folder = argument.substr(0, argument.size() - 1) + L'\\';
    return argument.size() > 1 && is_folder(folder) ? folder : argument;
}

BOOL WINAPI on_console_event(DWORD event) {
    interrupt_seen = true;
    // Windows ends the process as soon as this returns from a close event; give the job time to clean up.
    if (event == CTRL_CLOSE_EVENT) Sleep(4000);
    return TRUE;
}

void require_hashing(NTSTATUS status) {
    if (status < 0) fail(ErrorCode::Io, "Windows could not compute SHA-256");
}

}  // namespace

void forbid_system_dialogs() { SetErrorMode(SEM_FAILCRITICALERRORS); }

std::vector<std::string> start_console(int /*argc*/, char** /*argv*/) {
    earlier_code_page = GetConsoleOutputCP();
    SetConsoleCtrlHandler(on_sudden_end, TRUE);
    SetConsoleOutputCP(CP_UTF8);
    _setmode(_fileno(stdout), _O_BINARY);
    // argv is in the ANSI code page, which loses most scripts.
    int count = 0;
    wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
    std::vector<std::string> arguments;
    for (int i = 1; i < count; ++i) arguments.push_back(to_text(Path(without_escaped_quote(wide[i]))));
    LocalFree(static_cast<void*>(wide));
    return arguments;
}

void end_console() {
    static_cast<void>(std::fflush(nullptr));
    on_sudden_end(0);
}

int terminal_width() {
    CONSOLE_SCREEN_BUFFER_INFO info{};
    if (GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &info) == 0) return 0;
    return info.srWindow.Right - info.srWindow.Left + 1;
}

void catch_interrupts() { SetConsoleCtrlHandler(on_console_event, TRUE); }

bool interrupted() { return interrupt_seen; }

unsigned usable_cores() { return std::max(1U, std::thread::hardware_concurrency()); }

void lower_thread_priority() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL); }

int thread_priority() { return GetThreadPriority(GetCurrentThread()); }

void inherit_thread_priority(int priority) { SetThreadPriority(GetCurrentThread(), priority); }

/// The heap of Windows does this by itself.
void return_freed_memory() {}

void* library_function(const char* library, const char* function) {
    // Only the system folder: a download folder may hold a DLL of the same name.
    HMODULE module = LoadLibraryExA(library, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
    return module != nullptr ? reinterpret_cast<void*>(GetProcAddress(module, function)) : nullptr;
}

Sha256::Sha256() {
    static BCRYPT_ALG_HANDLE algorithm = [] {
        BCRYPT_ALG_HANDLE opened = nullptr;
        require_hashing(BCryptOpenAlgorithmProvider(&opened, BCRYPT_SHA256_ALGORITHM, nullptr, 0));
        return opened;
    }();
    BCRYPT_HASH_HANDLE hash = nullptr;
    require_hashing(BCryptCreateHash(algorithm, &hash, nullptr, 0, nullptr, 0, 0));
    context_.reset(hash, BCryptDestroyHash);
}

void Sha256::add(std::span<const std::uint8_t> bytes) {
    require_hashing(
        BCryptHashData(context_.get(), const_cast<PUCHAR>(bytes.data()), static_cast<ULONG>(bytes.size()), 0));
}

std::string Sha256::finish() {
    std::array<std::uint8_t, 32> digest{};
    require_hashing(BCryptFinishHash(context_.get(), digest.data(), static_cast<ULONG>(digest.size()), 0));
    std::string text;
    for (const auto byte : digest) text += fmt::format("{:02x}", byte);
    return text;
}

}  // namespace ql::os
