#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the operating system offers besides files.
namespace ql::os {

/// Makes a drive without a medium an error, where Windows would ask for one in a dialog.
void forbid_system_dialogs();

/// Prepares the console and returns the arguments after the program's name, in UTF-8.
std::vector<std::string> start_console(int argc, char** argv);
/// Leaves the console as it was found.
void end_console();
/// The width of the terminal on stderr, or 0 if it is not one.
int terminal_width();

/// From now on Ctrl-C and termination requests set a flag rather than ending the process.
void catch_interrupts();
bool interrupted();

/// The processors that this process may use.
unsigned usable_cores();
/// Lets others go before this thread when every core is busy.
void lower_thread_priority();
int thread_priority();
/// For a new thread, with the priority of the one that started it. Only Windows needs to be told.
void inherit_thread_priority(int priority);

/// Gives memory that has been freed back to the system, where the allocator would keep it.
void return_freed_memory();

/// A function of a shared library that then stays loaded; null if either is missing.
void* library_function(const char* library, const char* function);

class Sha256 {
public:
    Sha256();
    void add(std::span<const std::uint8_t> bytes);
    /// The digest in hexadecimal.
    std::string finish();

private:
    std::shared_ptr<void> context_;
};

inline std::string sha256_of(std::string_view text) {
    Sha256 hash;
    hash.add({reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
    return hash.finish();
}

}  // namespace ql::os
