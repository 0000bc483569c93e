// Adapters, names, parts, pickles and metadata on the Convert page.

#include "tests/support/sources.h"
#include "tests/ui/window_test.h"

#include <QApplication>
#include <QClipboard>
#include <QDoubleSpinBox>
#include <QPlainTextEdit>
#include <QTest>

namespace ql::test {

CheckpointPtr WindowTest::convert_and_open() {
    const ui::ConversionQueue& queue = user_->window().session().queue();
    const std::size_t jobs = queue.entries().size();
    user_->click("Convert");
    user_->wait_for_queue(jobs + 1);
    return Checkpoint::open(queue.entries().back().outline.destination);
}

void WindowTest::renames_and_merges_loras_in_one_job() {
    const Path model = *folder_ / "tune.safetensors";
    const Path style = *folder_ / "style.safetensors";
    const Path detail = *folder_ / "detail.safetensors";
    small_diffusers_flux().write(model);
    lora_for("transformer.transformer_blocks.0.attn.to_k", 256, 256).write(style);
    lora_for("lora_unet_img_in", 256, 64).write(detail);
    const std::string fused = "double_blocks.0.img_attn.qkv";

    user_->open(model);
    user_->click_row("Layers", "double_blocks.0.img_mlp.0");
    user_->choose_in_menu("Set format", "fp8");
    user_->type("Output", "mine.safetensors");
    user_->show_tab("Details", "LoRAs");
    user_->answer_file_dialog({style, detail});
    user_->click("Add LoRA");
    user_->wait_for_text("Effect of LoRA 2", "Changes 1 layer");
    QVERIFY(user_->cell("Layers", fused, "adapter_change").ends_with("%"));
    QVERIFY(!user_->cell("Layers", "txt_in", "adapter_change").ends_with("%"));

    // Until the new strength has been read, the plan on show is not the one that the user asked for.
    auto& strength = user_->find<QDoubleSpinBox>("Strength of LoRA 1");
    strength.selectAll();
    QTest::keyClicks(&strength, "0,5");
    QCOMPARE(strength.value(), 0.5);
    QVERIFY(!user_->widget("Convert").isEnabled());
    user_->click("Move up of LoRA 2");
    const CheckpointPtr output = convert_and_open();
    const Source wanted{.path = model, .names = Naming::ComfyUi, .adapters = {{detail}, {style, 0.5}}};
    const Selection pinned{.pins = {{"double_blocks.0.img_mlp.0", Pin::parse("fp8")}}};
    QCOMPARE(output->path(), *folder_ / "mine.safetensors");
    QCOMPARE(contents_of(*output), contents_of(*converted(*folder_, wanted.open(), pinned)));
    user_->click("Copy command");
    QVERIFY(
        QApplication::clipboard()->text().contains(QRegularExpression("detail.safetensors:1.*style.safetensors:0.5")));

    user_->answer_question("Stay here");
    emit user_->window().session().open_requested({model});
    QVERIFY(!user_->has_unused_answers() && !user_->window().session().opening());

    user_->click("Remove of LoRA 2");
    wait_for("the change to go", [&] { return !user_->cell("Layers", fused, "adapter_change").ends_with("%"); });
    user_->click("ComfyUI's names");
    user_->wait_for_banner("pin was dropped");
    wait_for_cell("Layers", "transformer_blocks.0.attn.to_k", "action", "quantize");
}

void WindowTest::a_lora_for_another_model_changes_nothing() {
    lora_for("lora_unet_img_in", 256, 64).write(*folder_ / "other.safetensors");
    user_->open(source_);
    QVERIFY(!user_->shows("ComfyUI's names") && !user_->shows("Part") && !user_->shows("State dict"));
    user_->show_tab("Details", "LoRAs");
    user_->answer_file_dialog({*folder_ / "other.safetensors"});
    user_->click("Add LoRA");
    user_->wait_for_banner("does not fit");
    QVERIFY(!user_->shows("Strength of LoRA 1"));
    QCOMPARE(contents_of(*convert_and_open()), contents_of(*converted(*folder_, Checkpoint::open(source_), {})));
}

void WindowTest::takes_a_part_or_a_state_dict() {
    small_all_in_one().write(source_);
    user_->open(source_);
    user_->choose("Format", "keep");
    user_->choose("Part", "diffusion");
    QCOMPARE(contents_of(*convert_and_open()), contents_of(*small_flux().save(*folder_)));
    QCOMPARE(user_->window().session().settings().recent_sources().front().part, "diffusion");

    std::filesystem::copy_file(interop_fixture("several.pt"), *folder_ / "several.pt");
    user_->drop({*folder_ / "several.pt"});
    user_->click("Open model");
    wait_for("the small dict", [&] { return user_->window().session().source().state_dict == "model"; });
    user_->press("Ctrl+2");
    user_->choose("State dict", "ema");
    QCOMPARE(contents_of(*convert_and_open()), contents_of(*Checkpoint::open(interop_fixture("pickled.safetensors"))));

    user_->open(std::filesystem::absolute(interop_fixture("trainer.ckpt")));
    user_->show_tab("Details", "File");
    user_->wait_for_text("Origin", "would call: argparse.Namespace, posix.mkdir");
    user_->wait_for_banner("will not work");
    user_->open(source_);
    QVERIFY(!user_->shows("trainer.ckpt will not work in ComfyUI as it is."));
}

void WindowTest::edits_the_metadata() {
    model_.metadata.insert({{"workflow", "{}, 1"}, {"note", "a"}, {"note.more", "b"}, {"title", "old"}});
    model_.write(source_);
    user_->open(source_);
    user_->press("Ctrl+4");
    user_->click("Prepare a copy without it");
    wait_for_cell("Planned metadata", "workflow", "fate", "dropped");

    user_->click_row("Planned metadata", "config");
    QVERIFY(!user_->widget("Drop entry").isEnabled() && !user_->widget("Set entry").isEnabled());
    for (const char* key : {"note.more", "note"}) {
        user_->click_row("Planned metadata", key);
        user_->click("Drop entry");
        wait_for_cell("Planned metadata", key, "fate", "dropped");
    }
    user_->click_row("Planned metadata", "note.more");
    user_->click("Restore entry");
    user_->type("Key", "title");
    user_->find<QPlainTextEdit>("Value").setPlainText("<b>new</b>");
    user_->click("Set entry");

    const CheckpointPtr output = convert_and_open();
    QVERIFY((output->metadata() == Metadata{{"config", "kept"}, {"note.more", "b"}, {"title", "<b>new</b>"}}));
    QCOMPARE(contents_of(*output), contents_of(*Checkpoint::open(source_)));
}

}  // namespace ql::test
