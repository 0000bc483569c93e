#include "tests/ui/state_test.h"

#include <QTest>

namespace ql::test {

void StateTest::the_session_remembers_whole_sources() {
    const Source part{*folder_ / "pipeline", "dit"};
    const Path part_folder = part.path / to_path(part.component_family()->component_folder);
    std::filesystem::create_directories(part_folder);
    model_.write(part_folder / "model.safetensors");

    open(source_);
    session_->open(part);
    wait_for("the part", [&] { return session_->source() == part; });
    QCOMPARE(session_->checkpoint()->path(), part_folder / "model.safetensors");
    open(source_);

    session_.reset();
    QCOMPARE(ui::Settings().recent_sources(), (std::vector<Source>{{source_}, part}));
}

void StateTest::a_failed_opening_leaves_the_open_file() {
    open(source_);
    open(*folder_ / "missing.safetensors");
    QCOMPARE(notices_.size(), 1U);
    QVERIFY(notices_[0].text.contains("missing.safetensors"));
    QCOMPARE(session_->source(), Source{source_});
    QCOMPARE(session_->settings().recent_sources().size(), 1U);
}

}  // namespace ql::test
