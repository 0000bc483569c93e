// What the columns of the window's tables mean, for someone who is new to quantizing.
#pragma once

#include "core/report/table.h"

#include <string>
#include <string_view>

namespace ql::ui {

/// The terminal's title, unless there is a plainer one.
std::string plain_title(const Column& column);
/// Empty for a column that explains itself.
std::string_view meaning_of(const Column& column);

}  // namespace ql::ui
