#include "ui/panels/file_header.h"

#include "core/base/units.h"
#include "core/report/tables.h"
#include "ui/text.h"

namespace ql::ui {
namespace {

std::string parameter_text(std::uint64_t count) {
    const auto number = static_cast<double>(count);
    if (count < 1'000'000) return counted(count, "parameter");
    return count < 1'000'000'000 ? fmt::format("{:.1f} million parameters", number / 1e6)
                                 : fmt::format("{:.2f} billion parameters", number / 1e9);
}

QString summary_line(const Checkpoint& checkpoint) {
    std::uint64_t parameters = 0;
    for (const Layer& layer : checkpoint.layers()) parameters += layer.weights();

    const Detection detected = detect_family(checkpoint);
    std::vector<std::string> parts{size_text(checkpoint.file_bytes()), parameter_text(parameters),
                                   counted(checkpoint.tensors().size(), "tensor"), identity_text(detected)};
    if (const auto adapter = describe_adapter(checkpoint, detected)) parts.push_back(adapter_text(*adapter));
    if (checkpoint.lineage().renamed) parts.emplace_back("shown under ComfyUI's names");
    for (const Row& row : format_summary(checkpoint).rows)
        parts.push_back(
            fmt::format("{} {}", std::get<std::string>(row.front()), cell_text(row.back(), CellKind::Bytes)));
    return shown(join(parts, "   ·   "));
}

}  // namespace

FileHeader::FileHeader(Session& session)
    : session_(session), name_(named(elided_heading(1), "Open file")), summary_(named(new ElidedLabel, "Summary")) {
    QBoxLayout* lines = column({{}, name_, summary_, {}});
    lines->setSpacing(1);
    lines->setContentsMargins(4, 0, 4, 0);
    setLayout(lines);
    session.report_failures(loading_);
    connect(&session, &Session::checkpoint_changed, this, &FileHeader::load);
    load();
}

void FileHeader::load() {
    loading_.cancel();
    summary_->set_text({});
    name_->set_text(session_.checkpoint() ? source_name(session_.source()) : "No model is open");
    if (!session_.checkpoint()) return;
    loading_.start(
        {}, [checkpoint = session_.checkpoint()](const JobContext&) { return summary_line(*checkpoint); },
        [this](const QString& line) { summary_->set_text(line); });
}

}  // namespace ql::ui
