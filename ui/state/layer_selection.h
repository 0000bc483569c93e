#pragma once

#include <QObject>

#include <string>
#include <vector>

namespace ql::ui {

/// The selected layers, by name, so that they stay selected on every page and whatever happens to their rows.
class LayerSelection : public QObject {
    Q_OBJECT

public:
    /// The one that is shown up close; empty for none.
    const std::string& current() const { return current_; }
    const std::vector<std::string>& names() const { return names_; }

    void set(std::string current, std::vector<std::string> names);
    void select_only(const std::string& name) { set(name, {name}); }
    void clear() { set({}, {}); }

signals:
    void changed();
    void current_changed();

private:
    std::string current_;
    std::vector<std::string> names_;
};

}  // namespace ql::ui
