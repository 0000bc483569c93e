// The longest stall of the event loop in all that one can do with a file of 15,000 tensors.

#include "core/jobs/demo.h"
#include "tests/bench/window_timing.h"
#include "tests/support/drive_watch.h"

#include <QSettings>
#include <QSlider>
#include <QTest>

namespace ql::test {
namespace {

constexpr auto kSomeLayer = "model.diffusion_model.blocks.250.part7.proj";

Path write_many_tensors(Folder& folder) {
    std::vector<SyntheticTensor> tensors;
    for (int i = 0; i < 15000; ++i) {
        const std::string layer = fmt::format("model.diffusion_model.blocks.{}.part{}.proj", i / 30, i % 30);
        // The last of each block is a norm, for the table to fold away.
        if (i % 30 == 29) tensors.push_back({layer + "_norm.weight", {256}});
        else tensors.push_back({layer + ".weight", {16, 256}});
    }
    const Path path = folder / "many_bf16.safetensors";
    write_synthetic(path, tensors, {}, {});
    return path;
}

void report_stall(std::string_view what, const std::function<void()>& action) {
    report(fmt::format("15,000 tensors: longest stall {}", what), longest_stall(action));
}

/// Two things that a user does never fall into one turn of the event loop.
void in_turn(std::initializer_list<std::function<void()>> steps) {
    for (const auto& step : steps) {
        step();
        pause(100);
    }
}

void type_slowly(const WindowDriver& user, const QString& field, const std::string& text) {
    for (const char key : text + std::string(text.size(), '\b')) {
        QTest::keyClick(&user.widget(field), key);
        pause(60);
    }
}

void work_the_table(const WindowDriver& user, const QString& name) {
    type_slowly(user, "Filter", "blocks.1");
    user.click("Filter by regular expression");
    type_slowly(user, "Filter", R"((\w+\.?)+[XY])");
    type_slowly(user, "Filter", R"([02468]\.proj)");
    user.click("Filter by regular expression");

    auto& view = user.find<ui::TableView>(name);
    for (int column = view.model()->columnCount() - 1; column >= 0; --column)
        in_turn({[&] { view.sortByColumn(column, Qt::AscendingOrder); }});
    in_turn({[&] { view.selectAll(); }, [&] { user.press("Ctrl+T"); }, [&] { user.press("Ctrl+T"); },
             [&] { user.click_row(name, kSomeLayer); }});
}

void wait_for_plan(const WindowDriver& user) {
    wait_for("the plan", [&] { return user.window().session().draft().readiness().has_value(); });
}

void bench_inspect(const WindowDriver& user, const Path& path) {
    double until_listed = 0;
    report_stall("while opening", [&] {
        until_listed = milliseconds([&] { user.open(path); });
        wait_for_plan(user);
    });
    report("15,000 tensors: from the drop to the table", until_listed);
    report_stall("giving advice for one card after another", [&] {
        in_turn({[&] { user.type("Include", "."); }, [&] { user.press("Ctrl+1"); },
                 [&] { user.enter("Card name", "3060"); }, [&] { user.wait_for_text("Reasons", "RTX 3060"); },
                 [&] { user.enter("Card name", "M4"); }, [&] { user.wait_for_text("Reasons", "M4"); },
                 [&] { user.press("Ctrl+2"); }});
    });
    report_stall("measuring the errors, and in their overview", [&] {
        user.click("Measure errors");
        wait_for("the previews", [&] {
            return !user.cell("Layers", "model.diffusion_model.blocks.499.part28.proj", "rel_l2").empty();
        });
        pause(300);
        in_turn({[&] { user.show_tab("Overview", "Along depth"); }, [&] { user.click_row("Layers", kSomeLayer); },
                 [&] { user.show_tab("Overview", "By block"); }});
    });
    report_stall("filtering, sorting and selecting in Layers", [&] { work_the_table(user, "Layers"); });
}

void bench_fit_drag(const WindowDriver& user) {
    auto& slider = user.find<QSlider>("Target size");
    double most_threads = 0;
    forget_peak_memory();
    report_stall("dragging the Fit slider from end to end", [&] {
        for (int position = slider.minimum(); position <= slider.maximum(); position += 2) {
            slider.setValue(position);
            // Now and then the hand rests long enough for a plan to arrive.
            if (position % 200 == 0) wait_for_plan(user);
            pause(8);
            most_threads = std::max(most_threads, thread_count());
        }
    });
    report("That drag: most threads of the whole program", most_threads, "threads");
    report("That drag: peak memory of the whole program", peak_megabytes(), "MB");
    slider.setValue(slider.maximum() / 10);
}

void bench_convert(const WindowDriver& user) {
    auto& draft = user.window().session().draft();
    report_stall("editing options, pinning all layers and measuring a fit", [&] {
        in_turn({[&] { type_slowly(user, "Exclude", R"((\w+\.?)+[XY])"); }, [&] { user.widget("Layers").setFocus(); },
                 [&] { user.press("Ctrl+A"); }, [&] { user.choose_in_menu("Set format", "fp8"); },
                 [&] { wait_for_plan(user); }, [&] { type_slowly(user, "Output", ".sft"); },
                 [&] { user.click("Copy command"); }, [&] { user.choose_in_menu("Set format", "As the recipe says"); },
                 [&] { user.type("Output", ""); }, [&] { user.show_tab("Details", "Fit a size"); },
                 [&] { user.click("Measure"); }});
        wait_for("the fit", [&] { return !draft.request().goal.empty() && draft.readiness(); });
    });
    bench_fit_drag(user);
    report_stall("while converting", [&] {
        user.click("Convert");
        user.wait_for_queue();
    });
}

void bench_compare_and_health(const WindowDriver& user, const Path& path) {
    report_stall("while comparing", [&] {
        user.click("Compare with source");
        user.wait_for_text("Verdict", "14500 different");
    });
    report_stall("filtering, sorting and selecting in Compare", [&] { work_the_table(user, "Comparison"); });
    report_stall("adding a file to Compare, and changing between the two", [&] {
        emit user.window().session().compare_requested({path}, {path});
        user.wait_for_text("Ranking summary", "is the closest");
        in_turn({[&] { user.click_row("Candidates", "many_mixed.safetensors"); },
                 [&] { user.click("Show the worst layer"); },
                 [&] { user.wait_for_text("Verdict", "14500 different"); }});
    });
    report_stall("opening the result, and scanning it in Health", [&] {
        user.answer_question("Open it");
        user.click("Open");
        user.wait_for_text("Summary", "w4a8");
        in_turn({[&] { user.press("Ctrl+4"); }, [&] { user.click("Scan the data"); }});
        wait_for("the scan", [&] { return !user.widget("Scan the data").isEnabled(); });
    });
}

/// The long jobs would take hours on such a drive, so each is cancelled once it is under way.
void bench_slow_drive(const Path& path) {
    const DriveWatch slow_drive(path.parent_path(), std::chrono::milliseconds(200));
    const WindowDriver user;
    const auto start_and_cancel = [&](const QString& button) {
        user.click(button);
        user.click("Cancel");
        wait_for("the job to stop", [&] { return !user.shows("Cancel"); });
    };
    report_stall("on all pages, when each file call takes 200 ms", [&] {
        user.open(path);
        in_turn({[&] { user.click_row("Layers", kSomeLayer); }, [&] { user.wait_for_plot("Error histogram"); },
                 [&] { user.type("Include", "."); }, [&] { wait_for_plan(user); },
                 [&] { start_and_cancel("Measure errors"); }, [&] { type_slowly(user, "Output", ".sft"); },
                 [&] { start_and_cancel("Convert"); }, [&] { user.click("Clear"); }, [&] { user.press("Ctrl+4"); },
                 [&] { start_and_cancel("Scan the data"); }, [&] { user.drop({path, path}); },
                 [&] { user.click("Cancel"); }, [&] { user.press("Ctrl+W"); }});
    });
}

}  // namespace

void bench_stalls(Folder& folder) {
    const Path path = write_many_tensors(folder);
    QSettings().setValue("moreOptions", true);
    {
        const WindowDriver user;
        bench_inspect(user, path);
        bench_convert(user);
        bench_compare_and_health(user, path);
    }
    if (DriveWatch::available()) bench_slow_drive(path);
}

}  // namespace ql::test
