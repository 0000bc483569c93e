#include "core/check/check.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

void open_bytes(std::string_view bytes, std::string_view name = "model.safetensors") {
    const Folder folder;
    write_bytes(folder / name, bytes);
    Checkpoint::open(folder / name);
}

std::string entry(std::string_view dtype, std::string_view shape, std::string_view offsets,
                  std::string_view name = "culprit") {
    return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape, offsets);
}

constexpr std::string_view kIndex =
    "{\r\n \"weight_map\": {\"a.weight\": \"one.safetensors\", \"b.weight\": \"two.safetensors\"}\r\n}\r\n";

void write_shards(const Folder& folder, std::string_view index = kIndex) {
    Model{{weight("a", {4, 16})}, {{"format", "pt"}}}.write(folder / "one.safetensors");
    Model{{weight("b", {4, 16})}}.write(folder / "two.safetensors");
    write_bytes(folder / "model.safetensors.index.json", index);
}

TEST_CASE("a file of another kind is called what it is") {
    const std::map<std::string, std::string> impostors{
        {"", "empty"},
        {"\n<!DOCTYPE html><html>Sign in</html>", "web page"},
        {"version https://git-lfs.github.com/spec/v1\n", "LFS pointer"},
        {"PK\x03\x04 archive/data.pkl", "zip archive"},
        {"PK\x03\x04" + std::string(60, '\0'), "zip archive"},
        {"\x80\x02\x8a\nl\xfc\x9c\x46\xf9 j", "pickle"},
        {std::string("GGUF\x03\0\0\0", 8) + "rest", "GGUF"},
        {R"({"error": "Unauthorized"})", "JSON text"},
        {std::string(64, '\0'), "zeros"},
        {"abc", "truncated"},
        {"Entry not found\n", "plain text, perhaps a server's message, not a checkpoint: \"Entry not found\""},
        {std::string(64, '\xEE'), "limit"}};
    for (const auto& impostor : impostors) {
        CHECK_FAILS(open_bytes(impostor.first), InvalidFile, impostor.second);
        CHECK_FAILS(open_bytes(impostor.first), InvalidFile, "model.safetensors");
    }
    // A header of 60 bytes has a length field that starts with '<'.
    CHECK_NOTHROW(open_bytes(container("{}" + std::string(58, ' '))));
}

TEST_CASE("a malformed entry is refused by name") {
    for (const std::string& bad :
         {entry("F32", "[3]", "[0,8]"), entry("F33", "[2]", "[0,8]"), entry("F32", "[-2]", "[0,8]"),
          entry("F32", "[2.0]", "[0,8]"), entry("F32", "[2]", "[8,0]"), entry("F32", "[2]", "[0]"),
          entry("F32", "[[2]]", "[0,8]"), entry("F32", "2", "[0,8]"), entry("F4", "[3]", "[0,2]"),
          entry("U8", "[4294967296,4294967296]", "[0,0]"), entry("U8", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0,1]"),
          std::string(R"("culprit":7)"), entry("U8", "[4]", "[0,4]") + "," + entry("U8", "[4]", "[4,8]"),
          entry("U8", "[8]", "[0,8]", "other") + "," + entry("U8", "[4]", "[4,8]"),
          R"("culprit":{"extra":)" + std::string(100, '[') + std::string(100, ']') + "}"}) {
        CHECK_FAILS(open_bytes(container("{" + bad + "}", 8)), InvalidFile, "culprit");
    }
    CHECK_FAILS(open_bytes(container("[]")), InvalidFile, "not a JSON object");
    CHECK_FAILS(open_bytes(container("{\"\xFF\":1}")), InvalidFile, "not valid JSON");
    CHECK_FAILS(open_bytes(container(std::string("{}\0\0", 4))), InvalidFile, "NUL");
    CHECK_FAILS(open_bytes(container("{}      ").substr(0, 12)), InvalidFile, "truncated");
}

TEST_CASE("ordinary oddities open, and are written back clean") {
    Folder folder;
    const std::string header = R"( {"__metadata__":null,)" + entry("U8", "[3]", "[0,3]", "bytes") + "," +
                               entry("F32", "[]", "[3,7]", "scalar") + "," + entry("F32", "[0,5]", "[7,7]", "empty") +
                               R"(,"m.weight":{"dtype":"BF16","note":{"a":[1]},"shape":[2,16],"data_offsets":[9,73]}})";
    const Path path = folder / "мои модели/模型 v2 (final).SAFETENSORS";
    write_bytes(path, container(header, 80));
    const auto source = Checkpoint::open(path);
    const ContainerFlaws& flaws = source->shards()[0].flaws;
    CHECK(flaws.trailing_bytes == 7);
    CHECK(flaws.gap_bytes == 2);
    const auto output = converted(folder, source, everything("int8-convrot"));
    CHECK(output->find_tensor("scalar")->read_text() == "8888");
    CHECK(output->find_tensor("empty")->shape == Shape{0, 5});
    CHECK(output->shards()[0].flaws.misaligned.empty());
    CHECK(output->shards()[0].flaws.trailing_bytes + output->shards()[0].flaws.gap_bytes == 0);
}

TEST_CASE("every dtype is listed and copied") {
    Folder folder;
    Model model{{weight(kLayer, {4, 16})}};
    for (int dtype = 0; dtype <= static_cast<int>(DType::U64); ++dtype) {
        REQUIRE(dtype_named(info(static_cast<DType>(dtype)).name) == static_cast<DType>(dtype));
        model.add(filled(fmt::format("t{}", dtype), static_cast<DType>(dtype), {4}, static_cast<char>(dtype + 1)));
    }
    const auto output = converted(folder, model.save(folder), everything("int8-convrot"));
    for (const Tensor& tensor : std::span(model.tensors).subspan(1))
        CHECK(output->find_tensor(tensor.name)->read_text() == tensor.read_text());
}

TEST_CASE("metadata that is not text is kept as its JSON") {
    const Folder folder;
    write_bytes(folder / "a.sft", container(R"({"__metadata__":{"n":3,"o":{"k":[1,"x",null]},"t":"é"}})"));
    CHECK(Checkpoint::open(folder / "a.sft")->metadata() ==
          Metadata{{"n", "3"}, {"o", R"({"k":[1,"x",null]})"}, {"t", "é"}});
}

TEST_CASE("a truncated download is listed with what is missing, and not converted") {
    Folder folder;
    const Path path = folder / "cut.safetensors";
    quantized(folder, "int8-convrot").write(path);
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 100);
    const auto cut = Checkpoint::open(path);
    CHECK(cut->missing_bytes() == 100);
    CHECK(check_data(*cut, {}).findings.front().rule == "truncated");
    CHECK_FAILS(converted(folder, cut, everything("bf16")), InvalidFile, "missing its last 100 B");
}

TEST_CASE("a download that has lost a marker names no version of ComfyUI") {
    Folder folder;
    const Path path = folder / "cut.safetensors";
    const auto version = [&] { return check_headers(*Checkpoint::open(path)).compatibility.version; };
    for (const MarkerPlace place : {MarkerPlace::Tensors, MarkerPlace::Both}) {
        const CheckpointPtr whole = converted(folder, small_flux().save(folder), {.markers = place});
        write_bytes(path, read_bytes(whole->path()));
        const ComfyVersion needed = version();
        CHECK(needed != ComfyVersion());

        std::uint64_t last_marker = 0;
        for (const Tensor& tensor : whole->tensors())
            if (tensor.name.ends_with(".comfy_quant")) last_marker = tensor.offset;
        std::filesystem::resize_file(path, last_marker + 1);
        // With both, the header still names every format.
        CHECK(version() == (place == MarkerPlace::Both ? needed : ComfyVersion()));
    }
}

TEST_CASE("shards open by index or folder, as any editor saved the index") {
    for (const std::string& index :
         {std::string(kIndex), "\xEF\xBB\xBF" + std::string(kIndex), utf16(kIndex, true), utf16(kIndex, false)}) {
        const Folder folder;
        write_shards(folder, index);
        CHECK(Checkpoint::open(folder.path())->layers().size() == 2);
        CHECK(Checkpoint::open(folder / "model.safetensors.index.json")->metadata() == Metadata{{"format", "pt"}});
    }
}

TEST_CASE("faults of a sharded checkpoint are named") {
    const Folder folder;
    for (const char* outside :
         {"../one.safetensors", "sub\\\\..\\\\..\\\\one.safetensors", "/one.safetensors", "C:one.safetensors"}) {
        write_shards(folder, fmt::format(R"({{"weight_map": {{"a.weight": "{}"}}}})", outside));
        CHECK_FAILS(Checkpoint::open(folder.path()), InvalidFile, "outside its folder");
    }
    write_shards(folder);
    Model{{weight("a", {4, 16}), weight("b", {4, 16})}}.write(folder / "two.safetensors");
    CHECK_FAILS(Checkpoint::open(folder.path()), InvalidFile, "a.weight is in both");
    Model{{weight("c", {4, 16})}}.write(folder / "two.safetensors");
    CHECK_FAILS(Checkpoint::open(folder.path()), InvalidFile, "lacks the tensor b.weight");
    std::filesystem::remove(folder / "model.safetensors.index.json");
    CHECK_FAILS(Checkpoint::open(folder.path()), Usage, "choose from one.safetensors, two.safetensors");
    write_shards(folder);
    std::filesystem::remove(folder / "two.safetensors");
    CHECK_FAILS(Checkpoint::open(folder.path()), Io, "two.safetensors, which is missing");
}

TEST_CASE("a marker past the limits damages its layer and no more") {
    Folder folder;
    for (const auto& [text, cause] : {std::pair{std::string(1'000'001, ' '), "over the limit"},
                                      {std::string(65, '[') + std::string(65, ']'), "nested"}}) {
        const auto file = quantized(folder, "fp8").set_marker(kLayer, text).save(folder);
        CHECK_HOLDS(layer_of(*file).layout.problem, cause);
    }
}

TEST_CASE("offsets beyond 4 GB are read and written") {
    const Folder folder;
    constexpr std::uint64_t kFar = 5'000'000'000;
    const auto file = os::File::create_locked(folder / "sparse", "sparse");
    file->write(kFar, bytes_of("far"));
    std::array<std::uint8_t, 8> bytes{};
    CHECK(file->read(kFar, bytes) == 3);
    CHECK(bytes[2] == 'r');
    CHECK(file->state().size == kFar + 3);
}

}  // namespace
}  // namespace ql::test
