#pragma once

#include "core/base/escaping.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/request/source.h"

#include <QStringList>

namespace ql::ui {

inline QString qt(std::string_view text) { return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size())); }
inline QString qt_path(const Path& path) { return qt(to_text(path)); }
/// Qt writes slashes on Windows too.
inline Path path_of(const QString& text) { return to_path(text.toStdString()).make_preferred(); }

inline QString number(double value, int digits = 5) { return QString::number(value, 'g', digits); }

/// A stranger's text, with control characters spelled out.
inline QString shown(std::string_view text) { return qt(printable(shortened(text, 4000))); }
inline QString shown_lines(const std::vector<std::string>& lines) {
    QStringList all;
    for (const std::string& line : lines) all << shown(line);
    return all.join('\n');
}
inline QString file_name(const Path& path) { return shown(to_text(path.filename())); }

inline QString source_name(const Source& source) { return shown(source.title()); }

inline QString source_with_folder(const Source& source) {
    return QString("%1   in   %2").arg(source_name(source), shown(to_text(source.path.parent_path())));
}

/// Tooltips guess whether they hold markup, so they are always given markup with the text escaped.
inline QString tooltip(const QString& text) {
    return text.isEmpty() ? text : "<p style='white-space:pre-wrap'>" + text.toHtmlEscaped() + "</p>";
}

}  // namespace ql::ui
