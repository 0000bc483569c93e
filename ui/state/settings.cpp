#include "ui/state/settings.h"

#include "ui/text.h"

#include <QJsonDocument>
#include <QJsonObject>
#include <QSettings>

#include <algorithm>

namespace ql::ui {
namespace {

constexpr int kSettingsVersion = 1;
constexpr std::size_t kMostRecent = 8;
/// A JSON object for each, so that a source can gain fields.
constexpr auto kRecentSources = "recentSources";
/// Only their paths, which is all that 1.0.0 reads and writes.
constexpr auto kRecentPaths = "recentFiles";

QString source_to_json(const Source& source) {
    const QJsonObject fields{{"path", qt_path(source.path)},
                             {"component", qt(source.component)},
                             {"stateDict", qt(source.state_dict)},
                             {"part", qt(source.part)}};
    return QString::fromUtf8(QJsonDocument(fields).toJson(QJsonDocument::Compact));
}

Source source_from_json(const QString& text) {
    const QJsonObject fields = QJsonDocument::fromJson(text.toUtf8()).object();
    const auto field = [&](const char* name) { return fields[name].toString().toStdString(); };
    return {.path = to_path(field("path")),
            .component = field("component"),
            .state_dict = field("stateDict"),
            .part = field("part")};
}

}  // namespace

Settings::Settings() {
    const QSettings stored;
    for (const QString& key : stored.allKeys()) values_[key] = stored.value(key);
}

void Settings::set(const QString& key, const QVariant& value) {
    if (values_.value(key) == value) return;
    values_[key] = value;
    writer_.post([key, value] {
        QSettings stored;
        stored.setValue("version", kSettingsVersion);
        stored.setValue(key, value);
    });
}

std::vector<Source> Settings::recent_sources() const {
    std::vector<Source> sources;
    if (values_.contains(kRecentSources)) {
        for (const QString& text : value(kRecentSources).toStringList()) sources.push_back(source_from_json(text));
    } else {
        for (const QString& path : value(kRecentPaths).toStringList()) sources.push_back({path_of(path)});
    }
    std::erase_if(sources, std::mem_fn(&Source::empty));
    return sources;
}

void Settings::remember(const Source& source) {
    std::vector<Source> sources = recent_sources();
    std::erase(sources, source);
    sources.insert(sources.begin(), source);
    sources.resize(std::min(sources.size(), kMostRecent));

    QStringList described;
    QStringList paths;
    for (const Source& recent : sources) {
        described << source_to_json(recent);
        paths << qt_path(recent.path);
    }
    set(kRecentSources, described);
    set(kRecentPaths, paths);
}

ConvertRequest Settings::first_request() const {
    ConvertRequest request;
    Selection& selection = request.input.selection;
    selection.format = find_format(value("format").toString().toStdString());
    if (selection.format == nullptr) selection.format = generic_recipe().format;
    for (const ScaleMode mode : {ScaleMode::MseClip, ScaleMode::Search}) {
        if (value("scales") == qt(scale_mode_name(mode))) selection.scales = mode;
    }
    request.input.formats = usual_fit_formats(selection.format->is_gguf());
    return request;
}

void Settings::remember(const Selection& selection) {
    if (selection.format != nullptr) set("format", qt(selection.format->name));
    set("scales", qt(scale_mode_name(selection.scales.value_or(ScaleMode::Standard))));
}

Machine Settings::machine() const {
    Machine machine{.card = find_card(value("card").toString().toStdString())};
    if (const std::uint64_t memory = value("cardMemory").toULongLong(); machine.card && memory > 0)
        machine.card->memory = memory;
    try {
        machine.comfyui = ComfyVersion::parse(value("comfyui").toString().toStdString());
    } catch (const Error&) {
        machine.comfyui.reset();
    }
    return machine;
}

void Settings::remember(const Machine& machine) {
    set("card", machine.card ? qt(machine.card->name) : QString());
    set("cardMemory", qulonglong{machine.card ? machine.card->memory : 0});
    set("comfyui", machine.comfyui ? qt(machine.comfyui->text()) : QString());
}

}  // namespace ql::ui
