#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Keeping a stranger's text from acting on a terminal, a shell or a page.
namespace ql {

/// Spells out control characters, so that a stranger's text cannot steer a terminal.
std::string printable(std::string_view text);
/// For HTML and SVG.
std::string html_escaped(std::string_view text);
/// A span of code, in which Markdown makes no link, tag or emphasis. It can stand in a table.
std::string markdown_code(std::string_view text);

enum class Shell : std::uint8_t { Posix, PowerShell, CommandPrompt };
#ifdef _WIN32
constexpr Shell kUsualShell = Shell::PowerShell;
#else
constexpr Shell kUsualShell = Shell::Posix;
#endif

/// One argument, which holds no raw control character. Where it can, PowerShell's form serves the Command Prompt too.
std::string shell_quoted(std::string_view text, Shell shell = kUsualShell);
/// What in the text no quoting gets through that shell, as in "a NUL character". Empty if there is nothing.
std::string_view obstacle_in(std::string_view text, Shell shell);

}  // namespace ql
