#pragma once

#include "core/base/path.h"

#include <QString>

namespace ql::ui {

/// The path that someone means by text which they typed or pasted: without spaces or quotes around it, with `~` and
/// `file://` resolved, and in `folder` if it is relative. Empty for no text.
Path typed_path(const QString& text, const Path& folder);

}  // namespace ql::ui
