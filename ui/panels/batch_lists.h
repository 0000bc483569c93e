// The two lists whose product a batch is.
#pragma once

#include "ui/state/batch_draft.h"
#include "ui/widgets/parts.h"

#include <QListWidget>

namespace ql::ui {

class ModelList : public QWidget {
public:
    ModelList(Session& session, BatchDraft& draft);
    /// Those that the batch has already are left out.
    void add(const std::vector<Source>& sources);

private:
    void draw();

    BatchDraft& draft_;
    QListWidget* list_;
    std::vector<Source> shown_;
};

class VariantList : public QWidget {
public:
    VariantList(Session& session, BatchDraft& draft);

protected:
    void showEvent(QShowEvent* event) override;

private:
    void add(const BatchVariant& variant);
    void list_presets();
    void fill_menu(const std::vector<std::string>& presets);
    std::optional<BatchVariant> selected_with_new_name(const QString& question);
    void take_name(const BatchVariant& named_one);
    void rename_selected();
    void name_preset();
    void save(const BatchVariant& preset, bool replace);
    void draw();

    Session& session_;
    BatchDraft& draft_;
    QListWidget* list_;
    QMenu* menu_;
    std::vector<BatchVariant> shown_;
    BackgroundJob listing_;
    BackgroundJob loading_;
    BackgroundJob saving_;
};

}  // namespace ql::ui
