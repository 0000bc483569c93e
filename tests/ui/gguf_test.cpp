#include "core/family/gguf_loader.h"
#include "tests/support/sources.h"
#include "tests/ui/window_test.h"

#include <QTest>

namespace ql::test {

void WindowTest::writes_opens_and_repairs_a_gguf() {
    const CheckpointPtr source = small_flux().save(*folder_);
    const std::string layer = "double_blocks.0.img_attn.qkv";
    user_->open(source->path());
    user_->type("Output", "mine.safetensors");
    user_->choose("Format", "q4_k_m");
    wait_for_cell("Layers", layer, "planned_format", "q5_k");
    user_->wait_for_text("Format hint", "ComfyUI-GGUF");
    const CheckpointPtr output = convert_and_open();
    QCOMPARE(output->path(), *folder_ / "mine.gguf");
    QCOMPARE(contents_of(*output), contents_of(*converted(*folder_, source, {.format = &format_named("q4_k_m")})));

    Model refused = Model::of(*output);
    refused.metadata[kGgufLabelKey] = "krea2";
    user_->open(refused.save(*folder_)->path());
    wait_for_cell("Layers", layer, "format", "q5_k");
    user_->press("Ctrl+4");
    user_->answer_file_dialog({*folder_ / "mended.gguf"});
    user_->click("Repair");
    user_->wait_for_queue(2);
    QCOMPARE(gguf_label_of(*Checkpoint::open(*folder_ / "mended.gguf")), std::string("flux"));
}

}  // namespace ql::test
