// Each seam takes something that the product does not have, with no change to the code above it.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/check/check.h"
#include "core/container/safetensors.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

/// Another source's bytes with every bit flipped, so that code which went to the file itself would get nonsense.
class InvertedBytes final : public ByteSource {
public:
    InvertedBytes(SourcePtr inner, std::uint64_t skipped) : inner_(std::move(inner)), skipped_(skipped) {}

    std::string name() const override { return inner_->name(); }
    std::uint64_t size() const override { return inner_->size() - skipped_; }

    void read(std::uint64_t offset, std::span<std::uint8_t> bytes) const override {
        inner_->read(skipped_ + offset, bytes);
        for (std::uint8_t& byte : bytes) byte ^= 0xFFU;
    }

private:
    SourcePtr inner_;
    std::uint64_t skipped_;
};

/// The known containers and one more: "FLIP", then an inverted safetensors file.
Containers with_inverted_container() {
    static const std::vector<Container> containers = [] {
        std::vector<Container> list(known_containers().begin(), known_containers().end());
        list.push_back({.name = "inverted",
                        .extensions = {".flip"},
                        .recognises = [](std::string_view start) { return start.starts_with("FLIP"); },
                        .read =
                            [](const SourcePtr& file) {
                                return read_safetensors(std::make_shared<const InvertedBytes>(file, 4));
                            }});
        return list;
    }();
    return containers;
}

CheckpointPtr inverted_copy(Folder& folder, const Checkpoint& plain) {
    std::string bytes = read_bytes(plain.path());
    for (char& byte : bytes) byte = static_cast<char>(~byte);
    write_bytes(folder / "other/model.flip", "FLIP" + bytes);
    return Checkpoint::open(folder / "other", with_inverted_container());
}

TEST_CASE("a new container is one row, and every job reads its tensors through their source") {
    Folder folder;
    const auto plain = quantized(folder, "nvfp4", {128, 256})
                           .add(weight("blocks.0.mlp", {300, 512}))
                           .add(weight("norm", {256}))
                           .save(folder);
    const auto inverted = inverted_copy(folder, *plain);
    CHECK_FAILS(Checkpoint::open(inverted->path()), InvalidFile, "model.flip");

    CHECK(compare(line_up(plain, inverted), {}).agrees(std::nullopt));
    CHECK(check_data(*inverted, {}).count(Severity::Error) == 0);
    CHECK(read_bytes(repaired(folder, inverted)->path()) == read_bytes(repaired(folder, plain)->path()));

    const Selection selection{.format = &format_named("fp8"), .include = {"mlp"}, .exclude = {"attn"}};
    const auto result = convert(make_plan(inverted, selection), {.destination = folder.fresh(), .verify = true}, {});
    CHECK(read_bytes(result.destination) == read_bytes(converted(folder, plain, selection)->path()));
    CHECK(result.verification->identical_tensors == 4);
}

TEST_CASE("a new family is one JSON text, and needs no recipe") {
    const Family family = parse_family(R"({"version": 1, "name": "heron", "title": "Heron", "kind": "diffusion model",
        "detect": [{"keys": ["beak.weight"]}], "never_pack": ["^beak$"]})");
    Folder folder;
    const auto model = Model{{weight("beak", {16, 16})}}.prefix("net.").save(folder);
    CHECK(detect_family(*model).family == nullptr);

    const Detection detected = detect_family(*model, {&family, 1});
    CHECK(detected.family == &family);
    CHECK(detected.never_packs("net.beak"));
    CHECK(&recipe_for(&family) == &generic_recipe());
    CHECK_FAILS(parse_family(R"({"version": 1, "name": "heron", "title": "", "kind": "vae", "rules": []})"),
                InvalidFile, "'rules'");
}

}  // namespace
}  // namespace ql::test
