#include "ui/panels/output_panel.h"

#include "core/base/units.h"
#include "core/report/card_words.h"
#include "ui/text.h"
#include "ui/typed_path.h"
#include "ui/widgets/dialogs.h"

#include <QApplication>
#include <QClipboard>

namespace ql::ui {
namespace {

/// The Command Prompt takes no longer line, and Windows starts no program with a longer one than the other.
qsizetype longest_command(Shell shell) { return shell == Shell::CommandPrompt ? 8'191 : 32'766; }

QString name_of(Shell shell) { return shell == Shell::CommandPrompt ? "the Command Prompt" : "PowerShell"; }

/// No Windows package puts the command line on the search path.
Path program_folder_for(Shell shell) {
    return shell == Shell::Posix ? Path() : path_of(QApplication::applicationDirPath());
}

}  // namespace

OutputPanel::OutputPanel(Session& session)
    : session_(session),
      draft_(session.draft()),
      output_(named(new QLineEdit, "Output")),
      summary_(new TextBox("Plan summary", 2)),
      status_card_(new Card(Tone::Warning)),
      status_(new TextBox("Plan status", 2)),
      status_offers_(row({})),
      copy_command_(button("Copy command", this, [this] { copy_command(); })),
      convert_(button("&Convert", this, [this] { convert(); })) {
    convert_->setDefault(true);
    convert_->setMinimumWidth(120);
    explained(copy_command_, "Copy the command line that writes the same file");
    status_card_->setLayout(row({{status_, 1}, status_offers_}));
    status_card_->layout()->setContentsMargins(12, 3, 5, 3);
    keep_room_while_hidden(*status_card_);
    setLayout(
        column({row({{summary_, 2}, {status_card_, 3}}), row({{labelled("&Save as", output_), 1},
                                                              button("Browse…", this, [this] { choose_destination(); }),
                                                              copy_command_,
                                                              convert_})}));

    connect(output_, &QLineEdit::textEdited, this, [this] {
        const auto rename = [&](ConvertRequest& request) { request.destination = typed_destination(); };
        draft_.edit("output name", rename, ConversionDraft::Gesture::TypingOutput);
    });
    connect(&session, &Session::file_opened, output_, &QLineEdit::clear);
    connect(&session, &Session::file_opened, this, &OutputPanel::draw_destination);
    connect(&session, &Session::opening_changed, this, &OutputPanel::draw_buttons);
    connect(&draft_, &ConversionDraft::request_changed, this, &OutputPanel::draw_destination);
    connect(&draft_, &ConversionDraft::plan_changed, this, &OutputPanel::draw_destination);
    connect(&draft_, &ConversionDraft::readiness_changed, this, &OutputPanel::draw_readiness);
    connect(&session, &Session::machine_changed, this, &OutputPanel::draw_readiness);
    draw_destination();
    draw_readiness();
}

/// A bare name means "beside the source"; a window has no working folder that its user knows of.
Path OutputPanel::typed_destination() const {
    return session_.checkpoint() ? typed_path(output_->text(), session_.checkpoint()->path().parent_path()) : Path();
}

void OutputPanel::choose_destination() {
    if (!session_.checkpoint()) return;
    const bool is_gguf = draft_.planned() != nullptr && draft_.planned()->plan->is_gguf();
    const auto path = Dialogs(session_, this)
                          .ask_new_name("Name the output", draft_.named_request().destination,
                                        {is_gguf ? "Checkpoint (*.gguf)" : "Checkpoint (*.safetensors)"});
    if (path) draft_.edit("output name", [&](ConvertRequest& request) { request.destination = *path; });
}

void OutputPanel::draw_destination() {
    output_->setEnabled(session_.checkpoint() != nullptr);
    const Path& chosen = draft_.request().destination;
    if (!session_.checkpoint()) output_->setPlaceholderText({});
    if (const auto* planned = draft_.planned()) output_->setPlaceholderText(qt_path(planned->suggested_destination));

    // The user's own spelling stays, and so does a field that they have emptied.
    if (output_->isModified() && typed_destination() == chosen) return;
    if (chosen.empty() && draft_.planned() == nullptr) return;
    const QString text = chosen.empty() ? output_->placeholderText() : qt_path(chosen);
    if (output_->text() != text) output_->setText(text);
}

/// While a source is being opened, the draft still has the one before it.
void OutputPanel::draw_buttons() {
    const std::optional<ConversionDraft::Readiness>& readiness = draft_.readiness();
    convert_->setEnabled(!session_.opening() && readiness && !readiness->obstacle);
    copy_command_->setEnabled(!session_.opening());
}

void OutputPanel::draw_readiness() {
    const std::optional<ConversionDraft::Readiness>& readiness = draft_.readiness();
    draw_buttons();

    if (draft_.planning_failure()) {
        summary_->set_text({});
        show_obstacle(*draft_.planning_failure());
    } else if (!session_.checkpoint()) {
        summary_->set_text({});
        show_status(Tone::Info, {});
    } else if (!readiness) {
        // The messages stay until the new ones are there, so that the page does not jump with every key.
        if (draft_.planned() == nullptr)
            summary_->set_text(draft_.measuring().running() ? "Measuring the layers for the fit…" : "Planning…");
    } else {
        const ConversionDraft::Planned& planned = *draft_.planned();
        const std::string bytes = QLocale(QLocale::English).toString(qulonglong{planned.plan->file.size}).toStdString();
        const std::string free =
            readiness->free_bytes ? fmt::format("; {} free", size_text(*readiness->free_bytes)) : "";
        summary_->set_text(shown(fmt::format("{}. Exactly {} bytes{}.", planned.summary, bytes, free)));
        if (readiness->obstacle) show_obstacle(*readiness->obstacle);
        else show_outlook(planned.plan->file.size, readiness->warnings);
    }
}

void OutputPanel::show_status(Tone tone, const std::vector<std::string>& lines, const Offers& offers) {
    status_->set_text(shown_lines(lines));
    clear_layout(status_offers_);
    add_buttons(status_offers_, offers, this);
    status_card_->set_tone(tone);
    status_card_->setVisible(!lines.empty());
}

void OutputPanel::show_outlook(std::uint64_t bytes, std::vector<std::string> warnings) {
    const std::optional<GraphicsCard>& card = session_.machine().card;
    const bool fits = !card || fit_of(bytes, *card) == MemoryFit::Fits;
    const Tone tone = fits && warnings.empty() ? Tone::Good : Tone::Warning;
    if (card) warnings.insert(fits ? warnings.end() : warnings.begin(), fit_text(bytes, *card));
    show_status(tone, warnings);
}

void OutputPanel::show_obstacle(const Error& obstacle) {
    // Whoever opens a quantized file only to look at it has done nothing wrong.
    const bool is_quantized = std::ranges::count(obstacle.remedies(), RemedyKind::Requantize, &Remedy::kind) > 0;
    show_status(is_quantized ? Tone::Info : Tone::Error, {obstacle.what()}, session_.offers_for(obstacle.remedies()));
}

void OutputPanel::convert() {
    const std::optional<Order> order = draft_.order();
    if (order && !session_.opening()) Dialogs(session_, this).confirm_order(*order);
}

void OutputPanel::convert_other_files() {
    if (session_.opening()) return;
    // As it is now, since a fit may end behind the dialog.
    ConvertRequest request{.input = draft_.request().input, .goal = draft_.request().goal};
    for (const Source& source :
         Dialogs(session_, this).ask_checkpoints("Convert these with the same options, LoRAs, pins and fit")) {
        Source& other = request.input.source;
        other = {.path = source.path,
                 .part = other.part,
                 .names = other.names.value_or(Naming::ComfyUi),
                 .adapters = other.adapters};
        session_.enqueue({request});
    }
}

void OutputPanel::copy_command() {
    const bool wants_prompt = kUsualShell != Shell::Posix && session_.settings().value("shell") == "cmd";
    copy_command_for(wants_prompt ? Shell::CommandPrompt : kUsualShell);
}

void OutputPanel::copy_command_for(Shell shell) {
    if (!session_.checkpoint()) return;
    Notice notice{Tone::Good, "The command is on the clipboard"};
    if (shell != Shell::Posix) {
        session_.settings().set("shell", shell == Shell::CommandPrompt ? "cmd" : "powershell");
        const Shell other = shell == Shell::CommandPrompt ? Shell::PowerShell : Shell::CommandPrompt;
        notice.text += ", for " + name_of(shell);
        notice.offers = {{"Copy for " + name_of(other), [this, other] { copy_command_for(other); }}};
    }

    try {
        const QString command =
            qt(convert_command(draft_.named_request(), PathStyle::Absolute, {shell, program_folder_for(shell)}));
        QApplication::clipboard()->setText(command);
        if (command.size() > longest_command(shell)) {
            notice.tone = Tone::Warning;
            notice.text += ", but its pins make it too long for Windows. Save the recipe, and use that there";
        }
        notice.text += ".";
    } catch (const Error& error) {
        if (notice.offers.empty()) return session_.report(error);
        notice.tone = Tone::Error;
        notice.text = shown(error.what());
    }
    emit session_.noticed(notice);
}

}  // namespace ql::ui
