// The library, batches and the queue's page.

#include "core/batch/presets.h"
#include "core/os/system.h"
#include "tests/support/drive_watch.h"
#include "tests/support/sources.h"
#include "tests/ui/window_test.h"

#include <QListWidget>
#include <QPlainTextEdit>
#include <QTest>

namespace ql::test {
namespace {

/// A ComfyUI with two versions of a model, a LoRA in the wrong folder and a failed download.
Path small_comfyui(Folder& folder) {
    const Path models = folder / "ComfyUI/models";
    for (const char* name : {"unet", "vae", "../custom_nodes"}) std::filesystem::create_directories(models / name);
    small_flux().write(models / "unet/flux.safetensors");
    const CheckpointPtr copy = converted(folder, Checkpoint::open(models / "unet/flux.safetensors"), {});
    std::filesystem::copy(copy->path(), models / "unet/final2.safetensors");
    lora_for("lora_unet_double_blocks_0_img_attn_qkv", 256, 256).write(models / "vae/style.safetensors");
    write_bytes(models / "vae/page.safetensors", "<html>");
    return models.parent_path();
}

/// With this system's separators.
std::string native(const char* name) { return to_text(ui::path_of(name)); }

}  // namespace

void WindowTest::the_library_says_what_i_have() {
    const Path comfyui = small_comfyui(*folder_);
    std::optional<DriveWatch> watch;
    if (DriveWatch::available()) watch.emplace(folder_->path().parent_path());
    user_->click("List my models");
    user_->enter("Library folder", '"' + ui::qt_path(comfyui) + '"');
    user_->wait_for_text("Library summary", "1 will not load; 1 in the wrong folder; 1 model in several versions");
    QCOMPARE(user_->cell("Library", native("unet/final2.safetensors"), "formats"), "int8-convrot");
    QCOMPARE(user_->cell("Library", native("unet/final2.safetensors"), "versions"), "model #1 (2 files)");
    user_->click_row("Library", native("vae/style.safetensors"));
    user_->wait_for_text("File notes", "its node looks in loras");

    const ui::TableModel& table = user_->table("Library");
    user_->find<ui::TableView>("Library").sort_largest_first("bytes");
    QCOMPARE(table.index(0, 0).data().toString(), ui::qt(native("unet/flux.safetensors")));
    user_->click("Only problems");
    QCOMPARE(table.rowCount(), 2);
    user_->type("Filter", "adapter");
    user_->wait_for_text("File count", "1 of 4 files");
    if (watch) QCOMPARE(join(watch->own_calls(), " "), "");
}

void WindowTest::library_rows_go_to_the_other_pages() {
    user_->press("Ctrl+6");
    user_->drop({small_comfyui(*folder_)});
    user_->wait_for_text("Library summary", "4 files");
    user_->click_row("Library", native("unet/final2.safetensors"));
    QVERIFY(!user_->widget("Compare them").isEnabled());
    user_->click_row("Library", native("unet/flux.safetensors"), Qt::ControlModifier);
    user_->click("Compare them");
    user_->wait_for_text("Grade", "xpected");

    user_->press("Ctrl+6");
    user_->click("Convert them");
    QCOMPARE(user_->find<QListWidget>("Batch models").count(), 2);

    user_->press("Ctrl+6");
    user_->click_row("Library", native("unet/flux.safetensors"));
    QTest::keyClick(&user_->widget("Library"), Qt::Key_Return);
    wait_for("the model", [&] { return user_->window().session().source().path.filename() == "flux.safetensors"; });
}

void WindowTest::a_batch_ends_ready_to_publish() {
    const Path other = *folder_ / "flux.safetensors";
    small_flux().write(other);
    user_->open(source_);
    user_->choose("Format", "w4a8");
    user_->type("Exclude", "mlp");

    std::optional<DriveWatch> watch;
    if (DriveWatch::available()) watch.emplace(folder_->path().parent_path());
    user_->press("Ctrl+7");
    user_->click("Add the open one");
    user_->drop({other});
    user_->choose_in_menu("Add a variant", "The choices on the Layers page");
    user_->choose_in_menu("Add a variant", "fp8");
    user_->find<QListWidget>("Batch variants").setCurrentRow(0);
    user_->answer_with_text("lean");
    user_->click("Save as preset");
    user_->wait_for_banner("Saved the preset lean");

    user_->enter("Batch folder", "upload");
    user_->type("Name pattern", "{variant}");
    user_->wait_for_text("Batch status", "would be written twice");
    QVERIFY(!user_->widget("Start the batch").isEnabled());
    user_->type("Name pattern", "{model}-{variant}");
    user_->type("Base model", "https://huggingface.co/maker/model");
    user_->wait_for_text("Batch status", "4 files to write");
    QVERIFY(user_->find<QPlainTextEdit>("Batch warnings").toPlainText().contains("family is not recognised"));
    const std::string planned_size = user_->cell("Batch plan", "flux-lean.safetensors", "bytes");

    user_->press("Ctrl+Return");
    user_->wait_for_queue(4);
    user_->wait_for_banner("4 written. The model card is");
    user_->wait_for_text("Time left", "4 done");
    if (watch) QCOMPARE(join(watch->own_calls(), " "), "");

    const std::string card = read_bytes(*folder_ / "upload/README.md");
    QVERIFY(has(card, os::sha256_of(read_bytes(*folder_ / "upload/flux-lean.safetensors"))));
    QVERIFY(has(card, "\"maker/model\"") && has(card, planned_size) && has(card, "--exclude mlp"));
    QCOMPARE(load_preset("lean").choices.input.selection.exclude, std::vector<std::string>{"mlp"});
}

void WindowTest::a_retry_takes_away_the_count_of_failures() {
    user_->open(source_);
    user_->press("Ctrl+7");
    user_->click("Add the open one");
    user_->choose_in_menu("Add a variant", "fp8");
    user_->enter("Batch folder", ui::qt_path(folder_->path()));
    user_->wait_for_text("Batch status", "1 file to write");
    write_bytes(*folder_ / "model_fp8.safetensors", "came after the plan");
    user_->click("Start the batch");
    user_->wait_for_banner("already exists");

    std::filesystem::remove(*folder_ / "model_fp8.safetensors");
    user_->click("Retry");
    user_->wait_for_banner("1 written");
    user_->press("Esc");
    QVERIFY(!user_->shows("Messages"));
}

void WindowTest::a_stopped_batch_goes_on_after_a_restart() {
    const Path file = *folder_ / "batch.json";
    write_bytes(file, R"({"version": 1, "models": ["model_bf16.safetensors"], "variants": ["fp8"], "folder": "out"})");
    user_->press("Ctrl+7");
    user_->answer_file_dialog({file});
    user_->click("Load a batch");
    user_->click("Start the batch");
    user_->wait_for_queue();

    user_->press("Ctrl+7");
    for (const char* format : {"w4a8", "nvfp4"}) user_->choose_in_menu("Add a variant", format);
    user_->wait_for_text("Batch status", "2 files to write");
    user_->choose("Device", "Held");
    user_->click("Start the batch");
    wait_for("the second job", [&] { return held_->holding(); });
    user_->press("Ctrl+7");
    user_->wait_for_text("Batch status", "still writing");
    QVERIFY(!user_->widget("Start the batch").isEnabled());
    user_->press("Ctrl+5");
    user_->click("Clear the finished");
    user_->click("Cancel all");
    held_->open();
    user_->wait_for_queue(2, 2);
    user_->wait_for_banner("1 done already, 2 stopped");

    user_->destroy();
    user_ = std::make_unique<WindowDriver>();
    write_bytes(*folder_ / "out/model_nvfp4.safetensors", "mine");
    user_->press("Ctrl+7");
    user_->wait_for_text("Batch status", "1 done already; 1 refused");
    user_->click("Replace files");
    user_->wait_for_text("Batch status", "1 file replaced");
    user_->click("Start the batch");
    user_->wait_for_queue(3);
    user_->wait_for_banner("2 written, 1 done already");
    user_->press("Ctrl+7");
    QVERIFY(!user_->widget("Replace files").property("checked").toBool());
}

void WindowTest::a_batch_offers_to_requantize_and_to_rename() {
    user_->press("Ctrl+7");
    user_->drop({converted(*folder_, Checkpoint::open(source_), {})->path()});
    user_->choose_in_menu("Add a variant", "w4a8");
    user_->find<QListWidget>("Batch variants").setCurrentRow(0);
    user_->answer_with_text("tiny");
    user_->click("Rename");
    user_->type("Name pattern", "{variant}");
    user_->enter("Batch folder", "out");
    user_->wait_for_text("Batch status", "1 refused");
    user_->click("Allow requantizing");
    user_->click("Start the batch");
    user_->wait_for_queue();
    QVERIFY(has(read_bytes(*folder_ / "out/README.md"), "`tiny.safetensors` | w4a8"));
    QVERIFY(has(read_bytes(*folder_ / "out/README.md"), "quantized already"));
}

void WindowTest::waiting_jobs_change_places() {
    ui::ConversionQueue& queue = user_->window().session().queue();
    QStringList ended;
    connect(&queue, &ui::ConversionQueue::ended, user_->window().centralWidget(),
            [&](const ui::ConversionQueue::Entry& job) { ended << ui::qt_path(job.order.destination().stem()); });
    write_bytes(*folder_ / "b.sft", "mine");
    for (const char* name : {"first.sft", "held.sft", "a.sft", "b.sft", "c.sft"}) {
        const ConvertRequest request{.input = {.source = {source_}}, .destination = *folder_ / name};
        queue.add({request}, queue.rowCount() == 1 ? JobContext{.backend = held_} : JobContext());
    }
    wait_for("the second job", [&] { return held_->holding(); });
    user_->press("Ctrl+5");
    user_->wait_for_text("Time left", "4 jobs to go, about ");

    auto& view = user_->find<QTreeView>("Queue");
    view.setCurrentIndex(queue.index(4, 0));
    user_->click("Move up");
    view.setFocus();
    for (int press = 0; press < 2; ++press) user_->press("Ctrl+Up");
    wait_for("the top", [&] { return !user_->widget("Move up").isEnabled(); });
    QCOMPARE(view.currentIndex().row(), 2);
    view.setCurrentIndex(queue.index(3, 0));
    user_->click("Move down");
    held_->open();
    user_->wait_for_queue(5, 1);
    QCOMPARE(ended.join(' '), "first held c b a");

    std::filesystem::remove(*folder_ / "b.sft");
    user_->click("Retry all");
    user_->wait_for_queue(5);
    user_->click("Clear the finished");
    user_->wait_for_text("Time left", "empty");
}

}  // namespace ql::test
