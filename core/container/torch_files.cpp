#include "core/container/torch_files.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/container/numbers.h"
#include "core/container/state_dicts.h"
#include "core/container/strided.h"
#include "core/container/torch_objects.h"
#include "core/container/zip.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace ql {
namespace {

/// Gives the offset in the file at which all of a storage's bytes lie, or throws.
using StorageFinder = std::function<std::uint64_t(const pickle::Storage&)>;

/// Bytes that were taken out of a file, under its name.
class Extract final : public ByteSource {
public:
    Extract(std::string name, std::string bytes) : name_(std::move(name)), bytes_(memory_source(std::move(bytes))) {}

    std::string name() const override { return name_; }
    std::uint64_t size() const override { return bytes_->size(); }
    void read(std::uint64_t offset, std::span<std::uint8_t> bytes) const override { bytes_->read(offset, bytes); }

private:
    std::string name_;
    SourcePtr bytes_;
};

[[noreturn]] void fail_without_storage(const ByteSource& file, const std::string& key) {
    fail(ErrorCode::InvalidFile, "{} is a pickle whose storage '{}' is missing or cut short; download it again",
         file.name(), shortened(key, 80));
}

[[noreturn]] void fail_big_endian(const ByteSource& file) {
    fail(ErrorCode::Unsupported, "{} was saved on a big-endian machine; load and save it again in PyTorch",
         file.name());
}

PickleFacts facts_of(const pickle::Pickle& parsed, const pickle::StateDict& dict) {
    PickleFacts facts{.state_dict = dict.path,
                      .other_state_dicts = dict.others,
                      .skipped = dict.skipped,
                      .protocol = parsed.protocol,
                      .is_found_by_comfyui = dict.is_found_by_comfyui};
    std::ranges::copy_if(parsed.globals, std::back_inserter(facts.foreign_globals),
                         std::not_fn(pickle::is_known_global));
    return facts;
}

Header header_of(const SourcePtr& file, const pickle::Pickle& parsed, const ReadOptions& options,
                 const StorageFinder& find_storage) {
    const pickle::StateDict dict = pickle::choose_state_dict(parsed, options.state_dict, file->name());
    // A pickle can list one tensor under any number of names, at a few bytes each.
    constexpr std::size_t kMostPickledTensors = 100'000;
    if (dict.tensors.size() > kMostPickledTensors)
        fail(ErrorCode::Unsupported, "{} is a pickle with more than {} tensors, which is the limit", file->name(),
             kMostPickledTensors);
    // Shared storages and strides of 0 let a small file describe any amount of data.
    std::uint64_t room = (16 * file->size()) + 1'000'000'000;

    Header header{.pickle = facts_of(parsed, dict)};
    std::set<std::string_view> names;
    for (const auto& [name, object] : dict.tensors) {
        const std::string what = fmt::format("{}: {}", file->name(), shortened(name, 200));
        if (!is_utf8(name) || name == "__metadata__" || !names.insert(name).second)
            fail(ErrorCode::InvalidFile, "{} is a name that no tensor can have, or that two have", what);

        const pickle::View view = pickle::view_of(*object, what);
        Tensor tensor{name, view.dtype, view.shape, file, find_storage(view.storage)};
        if (tensor.count() > 0) tensor.offset += view.first * (info(view.dtype).bits / 8);
        if (tensor.bytes() > room)
            fail(ErrorCode::Unsupported, "{} repeats its stored values to many times the size of the file", what);
        room -= tensor.bytes();
        header.tensors.push_back(strided(std::move(tensor), view.strides));
    }
    std::ranges::stable_sort(header.tensors, {}, &Tensor::offset);
    return header;
}

/// All entries lie in one folder, of any name. With its slash.
std::string torch_folder(const ZipArchive& archive, const ByteSource& file) {
    for (const auto& [name, entry] : archive.entries()) {
        const std::string folder = name.substr(0, name.find('/') + 1);
        if (name != folder + "data.pkl") continue;
        if (!archive.entries().contains(folder + "constants.pkl")) return folder;
        fail(ErrorCode::Unsupported, "{} is a TorchScript program, not a state dict; save its state_dict() in PyTorch",
             file.name());
    }
    fail(ErrorCode::InvalidFile, "{} is a zip archive, but not one that PyTorch saved; unpack it first", file.name());
}

/// After the pickles, each storage follows as its count of elements and its bytes, in the order of this list.
std::map<std::string, Tensor> legacy_storages(const ByteSource& file, const pickle::Pickle& objects,
                                              const pickle::Pickle& list) {
    std::map<std::string, pickle::Storage> described;
    for (const pickle::Object& object : objects.objects) {
        if (const auto storage = pickle::storage_of(object)) described.emplace(storage->key, *storage);
    }

    std::map<std::string, Tensor> storages;
    std::uint64_t offset = list.end;
    for (const pickle::Object* key : list.root->items) {
        const auto found = described.find(key->text);
        constexpr std::size_t kCountBytes = sizeof(std::uint64_t);
        if (found == described.end() || offset + kCountBytes + found->second.bytes() > file.size() ||
            storages.contains(key->text))
            fail_without_storage(file, key->text);

        const auto count = number_at<std::uint64_t>(file.read_text(offset, kCountBytes));
        if (count != found->second.count) fail_without_storage(file, key->text);
        storages[key->text] = {key->text, found->second.dtype, {count}, nullptr, offset + kCountBytes};
        offset += kCountBytes + found->second.bytes();
    }
    return storages;
}

}  // namespace

Header read_torch_zip(const SourcePtr& file, const ReadOptions& options) {
    ZipArchive archive(*file);
    const auto& entries = archive.entries();
    const std::string folder = torch_folder(archive, *file);
    if (const auto order = entries.find(folder + "byteorder"); order != entries.end()) {
        if (archive.read(order->second).starts_with("big")) fail_big_endian(*file);
    }

    const pickle::Pickle parsed = pickle::parse(Extract(file->name(), archive.read(entries.at(folder + "data.pkl"))));
    return header_of(file, parsed, options, [&](const pickle::Storage& storage) {
        const auto found = entries.find(folder + "data/" + storage.key);
        if (found == entries.end() || found->second.size < storage.bytes()) fail_without_storage(*file, storage.key);
        if (!found->second.is_stored && storage.count > 0) {
            fail(ErrorCode::Unsupported,
                 "{} was compressed after PyTorch saved it; unpack it and zip it again without compression, or get "
                 "the original",
                 file->name());
        }
        return archive.offset_of(found->second);
    });
}

bool looks_like_legacy_torch(std::string_view start) {
    constexpr std::size_t kLongestPreamble = 24;
    return start.starts_with('\x80') &&
           start.substr(0, kLongestPreamble).find("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A") != std::string_view::npos;
}

Header read_legacy_torch(const SourcePtr& file, const ReadOptions& options) {
    // Five pickles: a magic number, a version, facts about the machine, the objects, and the keys of the storages.
    std::uint64_t offset = pickle::parse(*file).end;
    offset = pickle::parse(*file, offset).end;
    {
        const pickle::Pickle machine = pickle::parse(*file, offset);
        const auto& facts = machine.root->items;
        for (std::size_t i = 0; i + 1 < facts.size(); i += 2) {
            if (facts[i]->text == "little_endian" && facts[i + 1]->number == 0) fail_big_endian(*file);
        }
        offset = machine.end;
    }

    const pickle::Pickle parsed = pickle::parse(*file, offset);
    const auto storages = legacy_storages(*file, parsed, pickle::parse(*file, parsed.end));
    return header_of(file, parsed, options, [&](const pickle::Storage& storage) {
        const auto found = storages.find(storage.key);
        if (found == storages.end() || found->second.bytes() < storage.bytes())
            fail_without_storage(*file, storage.key);
        return found->second.offset;
    });
}

}  // namespace ql
