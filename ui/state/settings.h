#pragma once

#include "core/request/requests.h"
#include "ui/jobs/background_thread.h"

#include <QVariant>

namespace ql::ui {

/// What the window remembers between runs. It is read once, before the window shows, and written in the background.
class Settings {
public:
    Settings();

    QVariant value(const QString& key) const { return values_.value(key); }
    void set(const QString& key, const QVariant& value);

    /// The newest first.
    std::vector<Source> recent_sources() const;
    void remember(const Source& source);

    /// What the window starts with: the format and the scales that were chosen last.
    ConvertRequest first_request() const;
    void remember(const Selection& selection);

    /// It has no card until the user has named one.
    Machine machine() const;
    void remember(const Machine& machine);

private:
    QVariantMap values_;
    BackgroundThread writer_;
};

}  // namespace ql::ui
