#include "ui/widgets/exports.h"

#include "ui/text.h"
#include "ui/widgets/dialogs.h"
#include "ui/widgets/plot.h"

#include <QBuffer>
#include <QPainter>
#include <QPdfWriter>

namespace ql::ui {
namespace {

Path suggestion_for(const QWidget& widget) { return path_of(widget.objectName().toLower().replace(' ', '_')); }

std::string picture_bytes(QWidget& widget, bool as_pdf) {
    const auto* plot = qobject_cast<const Plot*>(&widget);
    const QSize size = plot != nullptr ? QSize(800, 450) : widget.size();
    const auto paint = [&](QPaintDevice& device) {
        if (plot != nullptr) plot->paint_onto(device, size);
        else widget.render(&device);
    };
    QBuffer bytes;
    bytes.open(QIODevice::WriteOnly);
    if (as_pdf) {
        QPdfWriter page(&bytes);
        page.setResolution(widget.logicalDpiX());
        page.setPageSize(QPageSize(QSizeF(size) / widget.logicalDpiX(), QPageSize::Inch, {}, QPageSize::ExactMatch));
        page.setPageMargins({});
        paint(page);
    } else {
        QPixmap picture(size * 2);
        picture.setDevicePixelRatio(2);
        picture.fill(widget.palette().color(QPalette::Window));
        paint(picture);
        picture.save(&bytes, "PNG");
    }
    return bytes.data().toStdString();
}

}  // namespace

void export_table(Session& session, TableView& view) {
    const auto save = [&session,
                       table = shared_for_window(view.table_model().visible_table())](const SaveTarget& target) {
        session.save(target, [table, json = has_extension(target.path, ".json")](const JobContext&) {
            return json ? to_json_text(*table) : to_csv(*table);
        });
    };
    Dialogs(session, &view)
        .ask_target("Export the table", suggestion_for(view), {"CSV table (*.csv)", "JSON (*.json)"}, save);
}

void export_picture(Session& session, QWidget& widget) {
    const auto save = [&session, &widget](const SaveTarget& target) {
        session.save(target, [bytes = picture_bytes(widget, has_extension(target.path, ".pdf"))](const JobContext&) {
            return bytes;
        });
    };
    Dialogs(session, &widget)
        .ask_target("Export the picture", suggestion_for(widget), {"PNG picture (*.png)", "PDF (*.pdf)"}, save);
}

}  // namespace ql::ui
