#pragma once

#include "ui/session.h"
#include "ui/widgets/table_view.h"

// Each asks for a file name, and writes in the background.
namespace ql::ui {

/// The rows on show, with all their columns, as CSV or JSON.
void export_table(Session& session, TableView& view);
/// A plot, the heat maps or the error grid, as PNG or PDF.
void export_picture(Session& session, QWidget& widget);

}  // namespace ql::ui
