// Whatever the user does on the Convert page, its plan, its job and its command are the same file.

#include "tests/support/calibrations.h"
#include "tests/support/sources.h"
#include "tests/ui/window_test.h"
#include "ui/typed_path.h"

#include <QApplication>
#include <QClipboard>
#include <QSlider>
#include <QTest>

#include <cstdlib>
#include <random>

namespace ql::test {
namespace {

constexpr unsigned kSeeds = 32;
constexpr int kStepsPerSeed = 10;

/// Works the Convert page by chance, and mostly without waiting for the plan.
class RestlessUser {
public:
    RestlessUser(const WindowDriver& user, unsigned seed, Path folder)
        : user_(user),
          draft_(user.window().session().draft()),
          random_(seed),
          calibrating_(seed),
          folder_(std::move(folder)) {}

    void take_a_step() {
        switch (below(14)) {
            case 0: choose_any_of("Format"); break;
            case 1: choose_any_of(one_of({"Scales", "Rotation group", "Markers", "Kept floats"})); break;
            case 2:
                user_.type(one_of({"Exclude", "Include"}), one_of({"", "attn", R"(\.10\.)", "-?odd", "mlp("}));
                break;
            case 3:
            case 4: pin_a_layer(); break;
            case 5: tick_a_format(); break;
            case 6:
            case 7:
            case 8: fit(); break;
            case 9:
                if (draft_.history().canRedo()) user_.trigger("Redo");
                else user_.type("Output", one_of({"", " 'my file.sft'", "-new/x.safetensors"}));
                break;
            case 10: choose_any_of("Recipe", 3); break;
            case 11: press_a_button(); break;
            default:
                if (draft_.history().canUndo()) user_.trigger("Undo");
        }
        if (calibrating_() % 8 == 0) calibrate();
        if (below(3) == 0) settle();
    }

    void settle() const {
        wait_for("the plan",
                 [&] { return !draft_.measuring().running() && (draft_.readiness() || draft_.planning_failure()); });
    }

private:
    int below(qsizetype count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
    QString one_of(const QStringList& choices) { return choices[below(choices.size())]; }

    void choose_any_of(const QString& name, int among_first = INT_MAX) {
        const auto& box = user_.find<QComboBox>(name);
        const QModelIndex entry = box.model()->index(below(std::min(box.count(), among_first)), 0);
        // Separators and headings are disabled.
        if (box.isEnabled() && entry.flags().testFlag(Qt::ItemIsEnabled)) user_.choose(name, entry.data().toString());
    }

    void pin_a_layer() {
        const ui::Rows& rows = user_.table("Layers").rows();
        user_.click_row("Layers", rows.name(below(static_cast<qsizetype>(rows.size()))));
        // The menu follows the plan's container.
        settle();
        const bool is_gguf = draft_.planned() != nullptr && draft_.planned()->plan->is_gguf();
        user_.choose_in_menu("Set format", one_of({"As the recipe says", "Keep as it is", is_gguf ? "q8_0" : "fp8",
                                                   is_gguf ? "q4_k" : "w4a8", "fp16"}));
    }

    void tick_a_format() { user_.choose_in_menu("Formats to mix", one_of({"int8-convrot", "nvfp4", "w4a8", "w3a8"})); }

    void press_a_button() {
        const QString name =
            one_of({"Load recipe", "Take choices from a file", "Requantize", "Int8 attention", "Clear the fit"});
        if (!user_.widget(name).isEnabled()) return;
        if (name == "Load recipe") user_.answer_file_dialog({folder_ / "recipe.json"});
        if (name.startsWith("Take") && draft_.request().input.like.empty())
            user_.answer_file_dialog({folder_ / "like.safetensors"});
        user_.click(name);
    }

    void calibrate() {
        user_.show_tab("Details", "Calibration");
        if (draft_.request().input.calibration.empty()) {
            user_.answer_file_dialog({folder_ / "calibration.safetensors"});
            user_.click("Choose a calibration");
        } else {
            user_.click(calibrating_() % 2 == 0 ? "Calibrated rounding" : "Remove the calibration");
        }
        user_.show_tab("Details", "Fit a size");
    }

    void fit() {
        if (user_.widget("Measure").isEnabled()) {
            user_.click("Measure");
            if (below(4) != 0) settle();
        }
        auto& slider = user_.find<QSlider>("Target size");
        const int position = below(slider.maximum() / 2);
        if (slider.isEnabled()) slider.setValue(position);
    }

    const WindowDriver& user_;
    ui::ConversionDraft& draft_;
    std::mt19937 random_;
    std::mt19937 calibrating_;
    Path folder_;
};

/// As a user would run it, in a shell. Returns its error message, which is empty if it succeeds.
QString run_clipboard() {
    const Folder scratch;
    const std::string programs = shell_quoted(QApplication::applicationDirPath().toStdString());
    write_bytes(scratch / "pasted",
                fmt::format("PATH={}\n{}\n", programs, QApplication::clipboard()->text().toStdString()));

    // ThreadSanitizer cannot follow the way that QProcess starts a program.
    const std::string command = fmt::format("cd {} && bash pasted >out 2>err", shell_quoted(to_text(scratch.path())));
    // NOLINTNEXTLINE(bugprone-command-processor): the command is meant for a shell
    return std::system(command.c_str()) == 0 ? QString() : "failed: " + ui::qt(read_bytes(scratch / "err"));
}

}  // namespace

void WindowTest::the_plan_the_job_and_the_command_agree_after_any_edits() {
#ifdef _WIN32
    QSKIP("The command is pasted into bash.");
#endif
    model_.add(weight("blocks.3.it's \\odd=\x1b\n", {256, 256})).add(filled("blocks.0.attn.bias", DType::F32, {256}));
    model_.write(source_);
    const Path twin = *folder_ / "twin_bf16.safetensors";
    model_.write(twin);
    const Selection other{.format = &format_named("w6a8"), .scales = ScaleMode::Search, .exclude = {"2.mlp"}};
    write_bytes(*folder_ / "recipe.json", recipe_text(make_plan(Checkpoint::open(source_), other)->recipe));
    std::filesystem::rename(converted(*folder_, Checkpoint::open(source_), other)->path(),
                            *folder_ / "like.safetensors");

    calibration_for(*Checkpoint::open(source_)).write(*folder_ / "calibration.safetensors");
    lora_for("lora_unet_blocks_2_attn", 256, 256).write(*folder_ / "it's a:1");

    ui::ConversionDraft& draft = user_->window().session().draft();
    user_->open(source_);
    user_->show_tab("Details", "LoRAs");
    user_->answer_file_dialog({*folder_ / "it's a:1"});
    user_->click("Add LoRA");
    user_->wait_for_text("Effect of LoRA 1", "Changes");
    user_->show_tab("Details", "Metadata");
    user_->type("Key", "-it's");
    user_->click("Set entry");
    user_->show_tab("Details", "Fit a size");
    const ConvertRequest first = draft.request();

    std::size_t jobs = 0;
    std::size_t written = 0;
    std::size_t fitted_and_pinned = 0;
    for (unsigned seed = 0; seed < kSeeds; ++seed) {
        draft.set(first, "start");
        draft.history().clear();
        RestlessUser restless(*user_, seed, folder_->path());
        for (int step = 0; step < kStepsPerSeed; ++step) restless.take_a_step();
        restless.settle();
        user_->click("Copy command");
        const QByteArray context = QString("seed %1: %2").arg(seed).arg(QApplication::clipboard()->text()).toUtf8();

        if (!user_->widget("Convert").isEnabled()) {
            QVERIFY2(run_clipboard().contains(user_->wait_for_text("Plan status", " ")), context);
            continue;
        }
        const auto& field = user_->find<QLineEdit>("Output");
        const Path output =
            ui::typed_path(field.text().isEmpty() ? field.placeholderText() : field.text(), folder_->path());
        QString summary = user_->wait_for_text("Plan summary", "Exactly");
        user_->click("Convert");
        user_->wait_for_queue(++jobs);

        const std::string from_job = read_bytes(output);
        QVERIFY2(summary.remove(',').contains(QString("Exactly %1 bytes").arg(from_job.size())), context);
        QVERIFY2(from_job.size() <= draft.request().goal.size.value_or(SIZE_MAX), context);
        const CheckpointPtr file = Checkpoint::open(output);
        for (const Layer& layer : file->layers())
            QVERIFY2(user_->cell("Layers", layer.name, "planned_format") == layer.layout.name, context);

        std::filesystem::remove(output);
        QVERIFY2(run_clipboard().isEmpty(), context);
        QVERIFY2(read_bytes(output) == from_job, context);
        std::filesystem::remove(output);

        user_->answer_file_dialog({twin});
        user_->trigger("Convert other files");
        user_->wait_for_queue(++jobs);
        const Path twin_output = user_->window().session().queue().entries().back().outline.destination;
        QVERIFY2(read_bytes(twin_output) == from_job, context);
        std::filesystem::remove(twin_output);

        ++written;
        if (!draft.request().goal.empty() && !draft.request().input.selection.pins.empty()) ++fitted_and_pinned;
    }
    // The seeds must reach the cases that matter.
    QVERIFY(written >= kSeeds / 2 && written < kSeeds);
    QVERIFY(fitted_and_pinned >= 4);
}

}  // namespace ql::test
