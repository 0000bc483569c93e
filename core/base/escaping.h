#pragma once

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
/// One argument for this platform's shell: bash or zsh, or PowerShell on Windows. It holds no raw control character.
std::string shell_quoted(std::string_view text);

}  // namespace ql
