#include "core/base/error.h"
#include "core/os/system.h"

#include <dlfcn.h>
#include <openssl/evp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace ql::os {
namespace {

std::atomic<bool> interrupt_seen{false};

void require_hashing(bool worked) {
    if (!worked) fail(ErrorCode::Io, "OpenSSL could not compute SHA-256");
}

}  // namespace

void forbid_system_dialogs() {}

std::vector<std::string> start_console(int argc, char** argv) { return {argv + std::min(argc, 1), argv + argc}; }

void end_console() {}

int terminal_width() {
    if (::isatty(STDERR_FILENO) == 0) return 0;
    winsize size{};
    return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void catch_interrupts() {
    struct sigaction action{};
    action.sa_handler = [](int) { interrupt_seen = true; };
    action.sa_flags = SA_RESTART;
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction before{};
        ::sigaction(signal, nullptr, &before);
        // Under nohup a hang-up must stay ignored.
        if (signal != SIGHUP || before.sa_handler != SIG_IGN) ::sigaction(signal, &action, nullptr);
    }
    // A file size limit must fail the write, which cleans up, rather than kill the process.
    action.sa_handler = SIG_IGN;
    ::sigaction(SIGXFSZ, &action, nullptr);
}

bool interrupted() { return interrupt_seen; }

unsigned usable_cores() {
#ifdef __linux__
    cpu_set_t allowed;
    if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return static_cast<unsigned>(CPU_COUNT(&allowed));
#endif
    return std::max(1U, std::thread::hardware_concurrency());
}

void lower_thread_priority() {
#ifdef __linux__
    // Elsewhere this call would apply to the whole process.
    ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + 12);
#endif
}

int thread_priority() { return 0; }

void inherit_thread_priority(int /*priority*/) {}

void return_freed_memory() {
#ifdef __GLIBC__
    ::malloc_trim(0);
#endif
}

void* library_function(const char* library, const char* function) {
    void* handle = ::dlopen(library, RTLD_NOW | RTLD_LOCAL);
    return handle != nullptr ? ::dlsym(handle, function) : nullptr;
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    require_hashing(context_ &&
                    EVP_DigestInit_ex(static_cast<EVP_MD_CTX*>(context_.get()), EVP_sha256(), nullptr) == 1);
}

void Sha256::add(std::span<const std::uint8_t> bytes) {
    require_hashing(EVP_DigestUpdate(static_cast<EVP_MD_CTX*>(context_.get()), bytes.data(), bytes.size()) == 1);
}

std::string Sha256::finish() {
    std::array<std::uint8_t, 32> digest{};
    require_hashing(EVP_DigestFinal_ex(static_cast<EVP_MD_CTX*>(context_.get()), digest.data(), nullptr) == 1);
    std::string text;
    for (const auto byte : digest) text += fmt::format("{:02x}", byte);
    return text;
}

}  // namespace ql::os
