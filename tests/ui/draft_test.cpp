#include "tests/ui/state_test.h"
#include "ui/typed_path.h"

#include <QDir>
#include <QTest>

namespace ql::test {

void StateTest::a_whole_request_is_set_and_undone_in_one_step() {
    open(source_);
    ui::ConversionDraft& draft = session_->draft();
    const ConvertRequest before = draft.request();
    const std::string digest_before = digest_of(settled_plan());

    const ConvertRequest preset{.input = {.selection = {.scales = ScaleMode::Search, .pins = {{"blocks.2.mlp", {}}}},
                                          .formats = {&format_named("fp8"), &format_named("w4a8")}},
                                .goal = {.max_error = 0.05},
                                .destination = *folder_ / "preset.safetensors"};
    draft.set(preset, "preset");
    QCOMPARE(draft.request().input.source, Source{source_});
    QCOMPARE(digest_of(settled_plan()), digest_of(*prepare(draft.request(), {}).plan));
    QVERIFY(has(draft.planned()->summary, "5 layers in fp8"));

    draft.history().undo();
    QVERIFY(draft.request() == before);
    QCOMPARE(digest_of(settled_plan()), digest_before);
    QVERIFY(!draft.history().canUndo() && draft.curve().empty());
}

void StateTest::a_fit_is_a_goal_that_outlasts_pins_and_options() {
    open(source_);
    ui::ConversionDraft& draft = session_->draft();
    draft.start_fit();
    wait_for("a goal", [&] { return !draft.request().goal.empty(); });
    for (const std::uint64_t size : {300'000, 350'000, 400'000}) {
        draft.edit(
            "size", [&](ConvertRequest& request) { request.goal.size = size; }, ui::ConversionDraft::Gesture::Sliding);
    }
    QCOMPARE(draft.history().count(), 2);

    // The held device would never finish, so all that follows is planned from the cache.
    settled_plan();
    session_->set_device("cuda:0");
    draft.pin({"blocks.0.attn"}, Pin{});
    draft.edit("format", [](ConvertRequest& request) { request.input.selection.format = &format_named("fp32"); });
    const std::uint64_t size = settled_plan().file.size;
    QVERIFY(size <= 400'000 && size > 380'000);
    QCOMPARE(settled_plan().layers[0].format_name(), "bf16");
    QCOMPARE(draft.request().input.selection.pins.size(), 1U);

    session_->enqueue(draft.order().value());
    held_->open();
    wait_for_queue();
    QCOMPARE(std::filesystem::file_size(*folder_ / "model_mixed.safetensors"), size);

    draft.pin({"blocks.0.mlp", "blocks.2.mlp"}, Pin{});
    wait_for("the refusal", [&] { return draft.planning_failure().has_value(); });
    QCOMPARE(draft.planning_failure()->code(), ErrorCode::Refused);
    QVERIFY(!draft.order() && draft.curve().front().bytes > 400'000);
}

void StateTest::a_later_choice_ends_a_fit_that_is_still_measuring() {
    open(source_);
    session_->set_device("cuda:0");
    ui::ConversionDraft& draft = session_->draft();
    draft.start_fit();
    draft.pin({"blocks.0.attn"}, Pin{});
    QVERIFY(draft.measuring().running());
    draft.edit("format", [](ConvertRequest& request) { request.input.selection.format = &format_named("fp8"); });
    QVERIFY(!draft.measuring().running());

    draft.start_fit();
    draft.set(draft.request(), "preset");
    QVERIFY(!draft.measuring().running());

    draft.start_fit();
    draft.history().undo();
    QVERIFY(!draft.measuring().running());
}

void StateTest::an_outdated_plan_is_never_offered() {
    open(source_);
    ui::ConversionDraft& draft = session_->draft();
    settled_plan();
    QCOMPARE(draft.order().value().destination(), output_);

    draft.edit("format", [](ConvertRequest& request) { request.input.selection.format = &format_named("fp8"); });
    QVERIFY(draft.planned() == nullptr && !draft.order());
    settled_plan();

    draft.edit("name", [&](ConvertRequest& request) { request.destination = source_; });
    QVERIFY(draft.planned() != nullptr && !draft.order());
    settled_plan();
    QCOMPARE(draft.readiness()->obstacle.value().code(), ErrorCode::Refused);
    QVERIFY(!draft.order());

    draft.edit("name", [&](ConvertRequest& request) { request.destination = *folder_ / "nwe" / "a.sft"; });
    settled_plan();
    QVERIFY(has(draft.readiness()->warnings.at(0), "will be created"));
}

void StateTest::a_block_is_pinned_by_its_matrices() {
    model_.add(filled("blocks.0.attn.bias", DType::BF16, {256})).add(weight("blocks.0.norm", {256})).write(source_);
    open(source_);
    ui::ConversionDraft& draft = session_->draft();
    const Pin fp8 = Pin::parse("fp8");
    draft.pin({"blocks.0.attn", "blocks.0.attn.bias", "blocks.0.mlp", "blocks.0.norm"}, fp8);
    QCOMPARE(draft.request().input.selection.pins, (Pins{{"blocks.0.attn", fp8}, {"blocks.0.mlp", fp8}}));

    draft.pin({"blocks.0.norm"}, Pin::parse("fp32"));
    QCOMPARE(draft.request().input.selection.pins.size(), 3U);
    draft.pin({"blocks.0.attn", "blocks.0.norm"}, std::nullopt);
    QCOMPARE(draft.request().input.selection.pins, (Pins{{"blocks.0.mlp", fp8}}));
}

void StateTest::another_source_keeps_only_the_options() {
    open(source_);
    ui::ConversionDraft& draft = session_->draft();
    draft.set({.input = {.selection = {.exclude = {"attn"}, .pins = {{"blocks.0.mlp", {}}, {"blocks.2.mlp", {}}}}},
               .goal = {.size = 750'000},
               .destination = *folder_ / "mine.sft"},
              "preset");

    model_.remove("blocks.2.mlp.weight").write(source_);
    open(source_);
    QVERIFY(!draft.request().goal.empty());
    QCOMPARE(draft.request().input.selection.pins, (Pins{{"blocks.0.mlp", {}}}));
    QVERIFY(notices_.back().text.contains("blocks.2.mlp"));

    const Source other{model_.save(*folder_)->path()};
    open(other.path);
    QVERIFY((draft.request() == ConvertRequest{.input = {.source = other, .selection = {.exclude = {"attn"}}}}));
    QVERIFY(!draft.history().canUndo());
}

void StateTest::a_failed_job_can_become_the_draft() {
    ConvertRequest request{.input = {.source = {source_}, .selection = {.pins = {{"norm", {}}, {"absent", {}}}}}};
    session_->enqueue({request});
    wait_for_queue();
    QVERIFY(session_->queue().entries()[0].failure);

    session_->edit_conversion(request);
    wait_for("the file", [&] { return !session_->opening(); });
    request.input.selection.pins.erase("absent");
    QVERIFY(session_->draft().request() == request);
    QCOMPARE(settled_plan().count(Action::Quantize), 6U);
}

void StateTest::typed_paths_mean_what_they_look_like() {
    const Path folder = folder_->path();
    const QString whole = ui::qt_path(folder / "a b.sft");
    for (const QString& text : {whole, " " + whole + "\n", '"' + whole + '"', "'" + whole + "' ", QString("a b.sft"),
                                QUrl::fromLocalFile(whole).toString(QUrl::FullyEncoded)}) {
        QCOMPARE(ui::typed_path(text, folder), folder / "a b.sft");
    }
    QCOMPARE(ui::typed_path("~/a.sft", folder), ui::path_of(QDir::homePath()) / "a.sft");
    qputenv("QUANTLENS_MODELS", to_text(folder / "models").c_str());
    QCOMPARE(ui::typed_path("%QUANTLENS_MODELS%/a.sft", folder), folder / "models" / "a.sft");
    QCOMPARE(ui::typed_path("%QUANTLENS_UNSET%/a.sft", folder), folder / "%QUANTLENS_UNSET%" / "a.sft");
    QCOMPARE(ui::typed_path("~a.sft", folder), folder / "~a.sft");
    QCOMPARE(ui::typed_path("it's.sft", folder), folder / "it's.sft");
    QVERIFY(ui::typed_path(" \"\" ", folder).empty());
}

}  // namespace ql::test
