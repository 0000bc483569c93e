#include "tests/support/calibrations.h"
#include "tests/ui/window_test.h"

#include <QTest>

namespace ql::test {

void WindowTest::a_calibration_ranks_harm_and_rounds() {
    const CheckpointPtr source = Checkpoint::open(source_);
    Model calibration = calibration_for(*source);
    std::vector<std::string> matrices;
    for (const Layer& layer : source->layers()) {
        if (layer.layout.shape.size() != 2) continue;
        calibration.add(number_tensor(layer.name + ".sensitivity", matrices.size() == 3 ? 100 : 1));
        matrices.push_back(layer.name);
    }
    const Path file = calibration.save(*folder_)->path();
    const auto first_row = [&](const QString& name) {
        const ui::TableModel& table = user_->table(name);
        return table.visible_rows().empty() ? "" : table.rows().name(table.visible_rows().front());
    };

    user_->open(source_);
    user_->show_tab("Details", "Errors");
    user_->wait_for_text("Caveat", "does not rank");
    user_->answer_file_dialog({file});
    user_->trigger("Choose a calibration");
    user_->wait_for_text("Calibration status", "6 layers of this model, with sensitivities");
    user_->click("Measure harm");
    const QString prediction = user_->wait_for_text("Predicted error", "Predicted error of the model's output");
    QCOMPARE(first_row("Layers"), matrices[3]);
    user_->click_row("Layers", matrices[3]);
    user_->wait_for_plot("Input channels");

    const CheckpointPtr output = convert_and_open();
    QCOMPARE(layer_of(*output, matrices[0]).rounding, Rounding::Calibrated);

    user_->drop({source_, output->path()});
    user_->wait_for_text("Comparison's prediction", prediction);
    QCOMPARE(first_row("Comparison"), matrices[3]);
    user_->click("Compare with a calibration");
    user_->wait_for_text("Comparison's prediction", "does not rank");
}

void WindowTest::a_calibration_for_another_model_stops_the_plan() {
    user_->open(source_);
    user_->answer_file_dialog(
        {calibration_for(*Model{{weight("other", {8, 8})}}.save(*folder_)).save(*folder_)->path()});
    user_->trigger("Choose a calibration");
    user_->wait_for_text("Calibration status", "for another model");
    user_->click("Remove the calibration");
    QVERIFY(!convert_and_open()->metadata().contains(kRoundingKey));
}

void WindowTest::installs_the_node() {
    std::filesystem::create_directories(*folder_ / "ComfyUI" / "custom_nodes");
    user_->answer_file_dialog({*folder_ / "ComfyUI"});
    user_->trigger("Install the ComfyUI node");
    user_->wait_for_banner("Restart ComfyUI");
    QVERIFY(os::state_of(*folder_ / "ComfyUI/custom_nodes/quantlens_calibration/nodes.py").has_value());
}

}  // namespace ql::test
