#include "ui/typed_path.h"

#include "core/os/paths.h"
#include "ui/text.h"

#include <QStandardPaths>
#include <QUrl>

namespace ql::ui {

Path typed_path(const QString& text, const Path& folder) {
    QString name = text.trimmed();
    for (const QStringView quotes : {u"\"\"", u"''", u"“”", u"‘’"}) {
        if (name.size() >= 2 && name.front() == quotes.front() && name.back() == quotes.back())
            name = name.sliced(1).chopped(1).trimmed();
    }
    if (name.startsWith("file:", Qt::CaseInsensitive)) name = QUrl(name).toLocalFile();
    if (name.isEmpty()) return {};

    const Path path = path_of(name);
    if (*path.begin() != "~") return os::path_in(folder, path);
    return path_of(QStandardPaths::writableLocation(QStandardPaths::HomeLocation) + name.sliced(1));
}

}  // namespace ql::ui
