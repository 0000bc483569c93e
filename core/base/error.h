#pragma once

#include "core/base/remedy.h"

#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace ql {

enum class ErrorCode : std::uint8_t {
    Usage,
    Io,
    InvalidFile,
    Unsupported,
    InvalidRecipe,
    Refused,
    Exists,
    BadValues,
    Device,
    Cancelled,
};

/// The stable spelling of a code in JSON reports.
std::string_view code_name(ErrorCode code);

/// The one exception type. Its message names the file, the tensor, the cause and what to do, and never a flag.
class Error : public std::runtime_error {
public:
    Error(ErrorCode code, const std::string& message, Remedies remedies = {})
        : std::runtime_error(message), code_(code), remedies_(std::make_shared<const Remedies>(std::move(remedies))) {}

    ErrorCode code() const { return code_; }
    const Remedies& remedies() const { return *remedies_; }

private:
    ErrorCode code_;
    std::shared_ptr<const Remedies> remedies_;  ///< Shared, because copying an exception must not throw.
};

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
    throw Error(code, fmt::format(message, std::forward<Args>(args)...));
}

/// The same, with ways out.
template <class... Args>
[[noreturn]] void fail_with(Remedies remedies, ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
    throw Error(code, fmt::format(message, std::forward<Args>(args)...), std::move(remedies));
}

/// The exception in flight as an Error, for the catch-all at the boundary of a job.
Error current_error();

}  // namespace ql
