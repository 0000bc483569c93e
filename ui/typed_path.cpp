#include "ui/typed_path.h"

#include "core/os/environment.h"
#include "core/os/paths.h"
#include "ui/text.h"

#include <QStandardPaths>
#include <QUrl>

namespace ql::ui {
namespace {

/// What `~` or a variable such as `%USERPROFILE%` stands for. Empty for any other name.
QString folder_called(const QString& name) {
    if (name == "~") return QStandardPaths::writableLocation(QStandardPaths::HomeLocation);
    if (name.size() < 3 || name.front() != '%' || name.back() != '%') return {};
    return qt(os::environment_value(name.sliced(1).chopped(1).toStdString()).value_or(""));
}

}  // namespace

Path typed_path(const QString& text, const Path& folder) {
    QString name = text.trimmed();
    for (const QStringView quotes : {u"\"\"", u"''", u"“”", u"‘’"}) {
        if (name.size() >= 2 && name.front() == quotes.front() && name.back() == quotes.back())
            name = name.sliced(1).chopped(1).trimmed();
    }
    if (name.startsWith("file:", Qt::CaseInsensitive)) name = QUrl(name).toLocalFile();
    if (name.isEmpty()) return {};

    const Path path = path_of(name);
    const QString first = qt_path(*path.begin());
    const QString start = folder_called(first);
    return start.isEmpty() ? os::path_in(folder, path) : path_of(start + name.sliced(first.size()));
}

}  // namespace ql::ui
