#include "core/request/prepare.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

Model six_matrices() {
    Model model;
    for (int block = 0; block < 6; ++block) model.add(weight(fmt::format("blocks.{}.q", block), {64, 256}));
    return model;
}

/// A fit that has to mix its two formats.
ConvertRequest fitting(const Path& source) {
    return {.input = {.source = {source},
                      .selection = {.include = {"."}},
                      .formats = {&format_named("int8-convrot"), &format_named("w4a8")}},
            .goal = {.size = 85'000}};
}

TEST_CASE("planning and fitting obey a stop") {
    Folder folder;
    const ConvertRequest request = fitting(six_matrices().save(folder)->path());
    const FitTable table = prepare_fit(request.input, {});

    std::stop_source stop;
    stop.request_stop();
    const JobContext stopped{.stop = stop.get_token()};
    CHECK_FAILS(prepare(ConvertRequest{.input = request.input}, stopped), Cancelled, "");
    CHECK_FAILS(prepare(MeasureRequest{.input = request.input}, stopped), Cancelled, "");
    CHECK_FAILS(table.for_size(*request.goal.size, stopped.stop), Cancelled, "");
}

}  // namespace
}  // namespace ql::test
