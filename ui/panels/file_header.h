#pragma once

#include "ui/session.h"
#include "ui/widgets/parts.h"

namespace ql::ui {

/// The name of the open file, and a line on what it is.
class FileHeader : public QWidget {
public:
    explicit FileHeader(Session& session);

private:
    void load();

    Session& session_;
    ElidedLabel* name_;
    ElidedLabel* summary_;
    BackgroundJob loading_;
};

}  // namespace ql::ui
