// Accidents, made to happen to the real program.

#include "tests/app/process.h"
#include "tests/support/check.h"
#include "tests/support/large_models.h"

#include <sys/resource.h>

#include <cerrno>
#include <csignal>

namespace ql::test {
namespace {

/// Sanitizers reserve terabytes of address space, so their builds run without the cap on memory.
void cap_resources() {
#if !defined(QL_SANITIZED)
    const rlimit memory{256'000'000, 256'000'000};
    const rlimit seconds{60, 60};
    ::setrlimit(RLIMIT_DATA, &memory);
    ::setrlimit(RLIMIT_CPU, &seconds);
#endif
}

struct LongJob {
    Folder folder;
    std::vector<std::string> command{
        "convert", "source.safetensors", "out.safetensors", "--force", "--mseclip", "--device", "cpu"};

    LongJob() {
        write_sparse(folder / "source.safetensors", {{"blocks.0.q.weight", DType::BF16, {16384, 4096}}});
        write_bytes(folder / "out.safetensors", "earlier");
        source = os::state_of(folder / "source.safetensors");
    }

    void check_nothing_lost(std::size_t files = 2) const {
        CHECK(read_bytes(folder / "out.safetensors") == "earlier");
        CHECK((os::state_of(folder / "source.safetensors") == source));
        CHECK(folder.names().size() == files);
    }

    std::optional<os::FileState> source;
};

TEST_CASE_FIXTURE(LongJob, "Ctrl-C and SIGTERM stop a job cleanly") {
    command.emplace_back("--json");
    for (const int signal : {SIGINT, SIGTERM}) {
        const Process job(folder, command);
        job.stop_mid_job();
        job.send(signal);
        job.send(SIGCONT);
        const auto outcome = job.wait();
        CHECK(outcome.status == 2);
        CHECK_HOLDS(outcome.out, R"("code": "cancelled")");
        check_nothing_lost();
    }
}

TEST_CASE_FIXTURE(LongJob, "a killed job leaves only a hidden partial file, which the next job removes") {
    const Process job(folder, command);
    job.stop_mid_job();
    job.send(SIGKILL);
    CHECK(job.wait().status == -SIGKILL);
    check_nothing_lost(3);
    CHECK(run(folder, {"inspect", folder.names().front()}).status == 2);
    CHECK(run(folder, {"demo", "."}).status == 0);
    CHECK(folder.names() == std::vector<std::string>{"demo_bf16.safetensors", "out.safetensors", "source.safetensors"});
}

TEST_CASE_FIXTURE(LongJob, "a disk that fills up midway is survived") {
    const auto outcome = run(folder, command, [] { fail_transfers(true, 1'000'000, ENOSPC); });
    CHECK(outcome.status == 2);
    CHECK_HOLDS(outcome.err, "cannot write out.safetensors: No space left on device; free some space");
    check_nothing_lost();
}

TEST_CASE_FIXTURE(LongJob, "a limit on file sizes fails the job rather than killing it") {
    const auto outcome = run(folder, command, [] {
        const rlimit size{1'000'000, 1'000'000};
        ::setrlimit(RLIMIT_FSIZE, &size);
    });
    CHECK(outcome.status == 2);
    check_nothing_lost();
}

TEST_CASE_FIXTURE(LongJob, "a read error names the file and the tensor") {
    const auto outcome = run(folder, command, [] { fail_transfers(false, 1'000'000, EIO); });
    CHECK(outcome.status == 2);
    CHECK_HOLDS(outcome.err, "cannot read source.safetensors: Input/output error (in tensor blocks.0.q.weight)");
    check_nothing_lost();
}

TEST_CASE("shards may be links, and neither they nor their targets can be overwritten") {
    const Folder folder;
    Model{{weight(kLayer, {256, 256})}}.write(folder / "blobs/1234");
    write_bytes(folder / "model/model.safetensors.index.json",
                R"({"weight_map": {"blocks.0.attn.q.weight": "one.safetensors"}})");
    std::filesystem::create_symlink("../blobs/1234", folder / "model/one.safetensors");
    std::filesystem::create_symlink("blobs/1234", folder / "link.safetensors");
    for (const char* name :
         {"blobs/1234", "link.safetensors", "model/one.safetensors", "model/model.safetensors.index.json"}) {
        CHECK_HOLDS(run(folder, {"convert", "model", name, "--force"}).err, "same file as a source");
    }
    CHECK(run(folder, {"convert", "model"}).status == 0);
    CHECK(std::filesystem::exists(folder / "model_int8_convrot.safetensors"));
}

TEST_CASE("the largest shapes stream under a cap on memory") {
    const Folder folder;
    write_sparse(folder / "large.safetensors", {{"blocks.0.wide.weight", DType::BF16, {256, 188160}},
                                                {"blocks.0.tall.weight", DType::BF16, {151936, 1024}}});
    const auto outcome =
        run(folder, {"measure", "large.safetensors", "--format", "nvfp4", "--threads", "8", "--device", "cpu"},
            cap_resources);
    CHECK_MESSAGE(outcome.status == 0, outcome.err);
    CHECK(run(folder, {"convert", "large.safetensors", "--format", "nvfp4", "--threads", "8", "--device", "cpu"},
              cap_resources)
              .status == 0);
}

TEST_CASE("files past the limits are refused under a cap on memory and time") {
    const Folder folder;
    const auto refusal = [&](const std::string& bytes) {
        write_bytes(folder / "bad.safetensors", bytes);
        const auto outcome = run(folder, {"inspect", "bad.safetensors"}, cap_resources);
        CHECK(outcome.status == 2);
        return outcome.err;
    };
    CHECK_HOLDS(refusal(std::string("\x01\xE1\xF5\x05\0\0\0\0{}", 10)), "over the limit of 100.0 MB");
    CHECK_HOLDS(refusal(container(R"({"a":{"x":)" + std::string(kMaxHeaderBytes / 5, '['))),
                "nested more than 64 deep");
    std::string many = "{";
    for (std::size_t i = 0; i <= kMaxTensors; ++i)
        many += fmt::format(R"("{}":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}},)", i);
    many.back() = '}';
    CHECK_HOLDS(refusal(container(many)), "more than 1000000 tensors");
}

}  // namespace
}  // namespace ql::test
