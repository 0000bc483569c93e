#include "ui/widgets/dialogs.h"

#include "ui/text.h"

#include <QFileDialog>
#include <QInputDialog>
#include <QMessageBox>
#include <QPointer>
#include <QPushButton>

namespace ql::ui {
namespace {

constexpr auto kFolderKey = "lastFolder";
constexpr auto kCheckpointFilter =
    "Checkpoints (*.safetensors *.sft *.gguf *.ckpt *.pt *.pth *.bin *.index.json);;All files (*)";

std::vector<Path> chosen_paths(QFileDialog& dialog, Settings& settings) {
    std::vector<Path> paths;
    if (dialog.exec() != QDialog::Accepted) return paths;
    for (const QString& name : dialog.selectedFiles()) paths.push_back(path_of(name));
    if (!paths.empty()) settings.set(kFolderKey, qt_path(paths.front().parent_path()));
    return paths;
}

std::vector<Path> ask_existing(QWidget* parent, Settings& settings, const QString& title, QFileDialog::FileMode mode,
                               const QString& filter) {
    QFileDialog dialog(parent, title, settings.value(kFolderKey).toString(), filter);
    dialog.setFileMode(mode);
    // The Hugging Face cache is made of links, whose targets have no telling names.
    dialog.setOption(QFileDialog::DontResolveSymlinks);
    return chosen_paths(dialog, settings);
}

template <class Result>
std::optional<Result> first_as(const std::vector<Path>& paths) {
    if (paths.empty()) return std::nullopt;
    return Result{paths.front()};
}

}  // namespace

std::optional<Source> Dialogs::ask_checkpoint(const QString& title) const {
    return first_as<Source>(
        ask_existing(parent_, session_.settings(), title, QFileDialog::ExistingFile, kCheckpointFilter));
}

std::vector<Source> Dialogs::ask_checkpoints(const QString& title) const {
    return sources_at(ask_existing(parent_, session_.settings(), title, QFileDialog::ExistingFiles, kCheckpointFilter));
}

std::optional<Source> Dialogs::ask_model_folder(const QString& title) const {
    return first_as<Source>(ask_existing(parent_, session_.settings(), title, QFileDialog::Directory, {}));
}

std::optional<Path> Dialogs::ask_json_file(const QString& title) const {
    return first_as<Path>(ask_existing(parent_, session_.settings(), title, QFileDialog::ExistingFile,
                                       "JSON files (*.json);;All files (*)"));
}

std::optional<Path> Dialogs::ask_calibration() const {
    return first_as<Path>(ask_existing(parent_, session_.settings(), "Choose a calibration", QFileDialog::ExistingFile,
                                       "Calibrations (*.safetensors *.gguf *.dat *.imatrix);;All files (*)"));
}

std::optional<Path> Dialogs::ask_new_name(const QString& title, const Path& suggestion,
                                          const QStringList& filters) const {
    Settings& settings = session_.settings();
    const QString folder =
        suggestion.has_parent_path() ? qt_path(suggestion.parent_path()) : settings.value(kFolderKey).toString();
    QFileDialog dialog(parent_, title, folder);
    dialog.setAcceptMode(QFileDialog::AcceptSave);
    // Native dialogs ask before the extension is added, and so about the wrong file.
    dialog.setOption(QFileDialog::DontConfirmOverwrite);
    dialog.setNameFilters(filters);

    const auto follow_filter = [&](const QString& filter) {
        dialog.setDefaultSuffix(filter.section("*.", 1).chopped(1));
    };
    QObject::connect(&dialog, &QFileDialog::filterSelected, follow_filter);
    follow_filter(filters.front());
    dialog.selectFile(qt_path(suggestion.filename()));
    return first_as<Path>(chosen_paths(dialog, settings));
}

void Dialogs::confirm_target(const Path& path, Then then) const {
    session_.look_up(path, [dialogs = *this, alive = QPointer(parent_), path,
                            then = std::move(then)](const std::optional<os::FileState>& found) {
        if (alive == nullptr) return;
        const QString question = file_name(path) + " already exists. Replace it once the new file is complete?";
        if (!found || dialogs.confirm(question, "Replace", "Keep it")) then({path, found});
    });
}

void Dialogs::ask_target(const QString& title, const Path& suggestion, const QStringList& filters, Then then) const {
    if (const auto path = ask_new_name(title, suggestion, filters)) confirm_target(*path, std::move(then));
}

void Dialogs::confirm_order(Order order) const {
    const Path destination = order.destination();
    confirm_target(destination, [&session = session_, order = std::move(order)](const SaveTarget& target) mutable {
        order.replaces = target.replaces;
        session.enqueue(order);
    });
}

void Dialogs::ask_repair(const Source& source, const Checkpoint& file, const Mending& mending) const {
    const std::string extension = file.is_gguf() ? ".gguf" : ".safetensors";
    const Path suggestion =
        Path(file.path()).replace_filename(to_path(to_text(file.path().stem()) + "_repaired" + extension));
    const auto path = ask_new_name("Name the repaired copy", suggestion, {qt("Checkpoint (*" + extension + ")")});
    if (!path) return;
    confirm_order({RepairRequest{
        .source = source.model_alone(), .assume = mending.assume, .overrule = mending.overrule, .destination = *path}});
}

std::optional<QString> Dialogs::ask_text(const QString& question, const QString& suggestion) const {
    bool is_answered = false;
    const QString text =
        QInputDialog::getText(parent_, "Quantlens", question, QLineEdit::Normal, suggestion, &is_answered);
    return is_answered ? std::optional(text) : std::nullopt;
}

bool Dialogs::confirm(const QString& question, const QString& yes, const QString& no) const {
    QMessageBox box(QMessageBox::Question, "Quantlens", {}, QMessageBox::NoButton, parent_);
    box.setTextFormat(Qt::PlainText);
    box.setText(question);
    const QPushButton* accept = box.addButton(yes, QMessageBox::DestructiveRole);
    box.setDefaultButton(box.addButton(no, QMessageBox::RejectRole));
    box.exec();
    return box.clickedButton() == accept;
}

}  // namespace ql::ui
