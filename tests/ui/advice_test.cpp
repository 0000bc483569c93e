// "What should I make of this?"

#include "core/base/units.h"
#include "core/jobs/demo.h"
#include "tests/support/large_models.h"
#include "tests/support/sources.h"
#include "tests/ui/window_test.h"

#include <QSettings>
#include <QTest>

namespace ql::test {

void WindowTest::asks_for_the_card_once_and_converts_in_one_click() {
    user_->drop({source_});
    user_->wait_for_text("Proposal", "Which card");
    QVERIFY(!user_->widget("Convert").isEnabled());
    QVERIFY(user_->widget("Card").hasFocus());
    user_->enter("Card name", "3060");
    user_->enter("ComfyUI version", "v0.33");
    user_->wait_for_text("Proposal", "Make int8-convrot");
    user_.reset();

    user_ = std::make_unique<WindowDriver>();
    user_->drop({source_});
    user_->wait_for_text("Reasons", "your RTX 3060 with 12 GB");
    QCOMPARE(user_->cell("Options", "w6a8", "needs"), "ComfyUI 0.38.0 (update)");
    wait_for("the errors", [&] { return user_->cell("Options", "int8-convrot", "rel_l2").starts_with("~0."); });
    user_->click("Convert");
    user_->wait_for_queue();
    QVERIFY(read_bytes(output_) == read_bytes(converted(*folder_, Checkpoint::open(source_), {})->path()));
    QCOMPARE(user_->cell("Options", "int8-convrot", "bytes"), size_text(std::filesystem::file_size(output_)));

    user_->answer_question("Keep it");
    user_->press("Ctrl+Return");
    user_->wait_for_dialogs();
    QCOMPARE(user_->window().session().queue().entries().size(), 1U);

    // A quantized file is opened to be looked at.
    user_->click("Open");
    user_->wait_for_text("Summary", "int8-convrot");
    QVERIFY(user_->shows("Layers") && !user_->shows("Options"));
}

void WindowTest::a_detected_card_gets_the_flux_that_fits() {
    user_ = std::make_unique<WindowDriver>(std::vector<Device>{
        cpu_device(),
        {.id = "cuda:0", .name = "NVIDIA GeForce RTX 3060", .memory = 12'600'000'000, .problem = "old driver"}});
    user_->drop({write_sparse(*folder_ / "flux.safetensors", full_size_flux())});
    user_->wait_for_text("Proposal", "int8-convrot + w6a8: at most 10.0 GB");
    QCOMPARE(user_->cell("Options", "int8-convrot", "fit"), "tight");
    user_->press("Ctrl+2");
    user_->wait_for_text("Plan status", "too little room to work on your RTX 3060");

    user_->press("Ctrl+1");
    user_->enter("Card memory", "lots");
    user_->wait_for_banner("is not a size");
    user_->enter("Card memory", "8");
    user_->wait_for_text("Proposal", "GGUF q3_k_m");
    QTest::keyClick(&user_->widget("Options"), Qt::Key_Home);
    user_->wait_for_text("Reasons", "too large for your RTX 3060 with 8 GB");
    user_->choose("Card", "RTX 4090");
    user_->wait_for_text("Reasons", "least error of all that run natively on your RTX 4090 with 24 GB");
}

void WindowTest::an_advised_mix_is_written_or_adjusted() {
    const Path demo = write_demo(folder_->path(), {});
    user_->drop({demo});
    user_->enter("Card name", "RTX 3060");
    user_->enter("Card memory", "2021MB");
    user_->wait_for_text("Proposal", "at most 21.0 MB");
    user_->click("Convert");
    user_->wait_for_queue();
    const std::string advised = read_bytes(*folder_ / "demo_mixed.safetensors");
    QVERIFY(advised.size() <= 21'000'000 && advised.size() > 20'000'000);

    user_->click("Adjust");
    user_->type("Output", "again.safetensors");
    QVERIFY(read_bytes(convert_and_open()->path()) == advised);

    user_->type("Exclude", "qkv");
    user_->press("Ctrl+1");
    user_->wait_for_text("Advice notes", "leaves out your choices on the Layers page");
}

}  // namespace ql::test
