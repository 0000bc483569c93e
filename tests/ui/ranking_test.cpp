// "Which of these is best?"

#include "tests/ui/window_test.h"
#include "ui/widgets/plot.h"

#include <QAbstractItemModelTester>
#include <QTest>

namespace ql::test {

Path WindowTest::download(const char* name, std::string_view format, const Path& source) {
    const Selection selection{.format = &format_named(format), .requantize = true};
    std::filesystem::rename(converted(*folder_, Checkpoint::open(source), selection)->path(), *folder_ / name);
    return *folder_ / name;
}

void WindowTest::ranks_downloads_and_repairs_the_broken_one() {
    const Path good = download("good.safetensors", "int8-convrot", source_);
    const Path small = download("small.gguf", "q4_k", source_);
    const Path twice = download("twice.safetensors", "int8-convrot", download("a.safetensors", "w4a8", source_));
    const Path noise = *folder_ / "noise.safetensors";
    Model::of(*Checkpoint::open(good)).set_marker("blocks.2.mlp", R"({"format": "int8_tensorwise"})").write(noise);
    const Path page = *folder_ / "page.safetensors";
    write_bytes(page, "<html>Sign in</html>");

    user_->drop({noise, small, source_, page, good, twice});
    const QAbstractItemModelTester tester(&user_->table("Candidates"));
    user_->wait_for_text("Ranking summary", "good.safetensors is the closest");
    QCOMPARE(user_->wait_for_text("Reference file", "model"), "model_bf16.safetensors");
    user_->wait_for_text("Candidate file", "good");
    std::vector<std::string> grades;
    for (const Path& file : {good, small, twice, noise, page})
        grades.push_back(user_->cell("Candidates", to_text(file.filename()), "grade"));
    QCOMPARE(join(grades, ", "), "as expected, as expected, worse, broken, broken");
    QVERIFY(has(user_->cell("Candidates", "page.safetensors", "remark"), "web page"));
    const std::vector<ui::Series>& points = user_->find<ui::Plot>("Size against error of the files").series();
    QCOMPARE(points[0].captions.join(' '), "small good");
    QVERIFY(points[0].x[0] < points[0].x[1] && points[0].y[0] > points[0].y[1]);

    user_->click_row("Candidates", "noise.safetensors");
    user_->wait_for_text("Grade", "rotated in groups of 256, but the marker lacks convrot");
    QTest::keyClick(&user_->widget("Candidates"), Qt::Key_Return);
    user_->wait_for_text("Compared layer", "blocks.2.mlp");
    user_->answer_file_dialog({*folder_ / "mended.safetensors"});
    user_->click("Repair");
    wait_for_cell("Candidates", "mended.safetensors", "grade", "as expected");
    QCOMPARE(user_->cell("Candidates", "mended.safetensors", "rel_l2"),
             user_->cell("Candidates", "good.safetensors", "rel_l2"));
    QVERIFY(!user_->shows("Repair"));
}

void WindowTest::the_list_changes_while_it_is_compared() {
    const Path first = download("first.safetensors", "fp8", source_);
    const Path second = download("second.safetensors", "w4a8", source_);
    const Path third = download("third.safetensors", "int8-convrot", source_);
    user_->open(source_);
    user_->press("Ctrl+3");
    user_->wait_for_text("Reference file", "model_bf16");
    user_->answer_file_dialog({first, second});
    user_->click("Add files");
    wait_for_cell("Candidates", "second.safetensors", "grade", "as expected");

    user_->choose("Device", "Held");
    user_->drop({third}, {400, 400});
    wait_for("the job", [&] { return held_->holding(); });
    QCOMPARE(user_->cell("Candidates", "first.safetensors", "grade"), "as expected");
    user_->click_row("Candidates", "first.safetensors");
    user_->click("Remove");
    held_->open();
    user_->wait_for_text("Ranking summary", "third.safetensors is the closest");
    QCOMPARE(user_->table("Candidates").rowCount(), 2);
    QVERIFY(std::filesystem::exists(first));

    user_->click_row("Candidates", "third.safetensors");
    user_->click("Swap");
    user_->wait_for_text("Ranking summary", "model_bf16.safetensors is the closest");
    std::filesystem::rename(third, *folder_ / "moved");
    user_->click("Reopen");
    user_->click("Compare again");
    user_->wait_for_text("Grade", "third.safetensors");
}

}  // namespace ql::test
