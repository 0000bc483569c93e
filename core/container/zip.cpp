#include "core/container/zip.h"

#include "core/base/error.h"
#include "core/container/header.h"
#include "core/container/numbers.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <cstring>
#include <exception>

namespace ql {
namespace {

// Places in the two records that describe an entry: one in the directory, and one before its bytes.
constexpr std::uint64_t kDirectoryRecordBytes = 46;
constexpr std::size_t kPlaceOfSize = 24;
constexpr std::size_t kPlaceOfPackedSize = 20;
constexpr std::size_t kPlaceOfOffset = 42;
constexpr std::uint64_t kLocalRecordBytes = 30;
constexpr std::size_t kPlaceOfNameLength = 26;
constexpr std::size_t kPlaceOfExtraLength = 28;

/// Of an entry's extra fields, the one with the numbers that do not fit in 32 bits.
std::string_view zip64_field(std::string_view fields) {
    while (fields.size() >= 4) {
        const std::string_view body = fields.substr(4, number_at<std::uint16_t>(fields, 2));
        if (number_at<std::uint16_t>(fields, 0) == 1) return body;
        fields.remove_prefix(4 + body.size());
    }
    return {};
}

/// Debian's minizip 1.1 overlooks that field wherever a long has 64 bits, and so fails beyond 4 GB.
void read_extent(ZipArchive::Entry& entry, std::string_view record, std::string_view extra_fields) {
    const std::string_view wide = zip64_field(extra_fields);
    std::size_t taken = 0;
    const auto next = [&](std::size_t place) {
        const std::uint64_t narrow = number_at<std::uint32_t>(record, place);
        return narrow != UINT32_MAX ? narrow : number_at<std::uint64_t>(wide, sizeof(std::uint64_t) * taken++);
    };
    entry.size = next(kPlaceOfSize);
    next(kPlaceOfPackedSize);
    entry.local_record = next(kPlaceOfOffset);
}

}  // namespace

/// A ByteSource as minizip's file. The library asks for single bytes, so they come from a window.
struct ZipArchive::Reader {
    explicit Reader(const ByteSource& bytes) : source(bytes) {
        zlib_filefunc64_def calls{};
        calls.opaque = this;
        calls.zopen64_file = [](void* self, const void*, int) { return self; };
        calls.zclose_file = [](void*, void*) { return 0; };
        calls.zerror_file = [](void* self, void*) { return static_cast<Reader*>(self)->failure ? 1 : 0; };
        calls.ztell64_file = [](void* self, void*) -> ZPOS64_T { return static_cast<Reader*>(self)->position; };
        calls.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) {
            static_cast<Reader*>(self)->seek(offset, origin);
            return 0L;
        };
        calls.zread_file = [](void* self, void*, void* out, uLong count) {
            return static_cast<uLong>(static_cast<Reader*>(self)->read(out, count));
        };
        handle = unzOpen2_64("", &calls);
    }
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { unzClose(handle); }

    void seek(std::uint64_t offset, int origin) {
        if (origin == ZLIB_FILEFUNC_SEEK_SET) position = offset;
        else position = offset + (origin == ZLIB_FILEFUNC_SEEK_END ? source.size() : position);
    }

    /// No exception may pass through the library, so a failure waits until it has returned.
    std::size_t read(void* out, std::uint64_t count) noexcept {
        constexpr std::uint64_t kWindow = 4096;
        if (position >= source.size() || failure) return 0;
        const std::uint64_t left = source.size() - position;
        count = std::min(count, left);
        try {
            if (position < window_start || position + count > window_start + window.size()) {
                window = source.read_text(position, std::min(std::max(count, kWindow), left));
                window_start = position;
            }
        } catch (...) {
            failure = std::current_exception();
            return 0;
        }
        std::memcpy(out, &window[position - window_start], count);
        position += count;
        return count;
    }

    const ByteSource& source;
    std::uint64_t position = 0;
    std::string window;
    std::uint64_t window_start = 0;
    std::exception_ptr failure;
    unzFile handle = nullptr;
};

ZipArchive::ZipArchive(const ByteSource& source) : reader_(std::make_unique<Reader>(source)) {
    require(reader_->handle != nullptr);
    unz_global_info64 directory{};
    require(unzGetGlobalInfo64(reader_->handle, &directory) == UNZ_OK);
    if (directory.number_entry > kMaxTensors)
        fail(ErrorCode::Unsupported, "{} has more than {} entries, which is the limit", source.name(), kMaxTensors);

    std::string name(1024, '\0');
    std::string extra(1024, '\0');
    for (std::uint64_t i = 0; i < directory.number_entry; ++i) {
        require((i == 0 ? unzGoToFirstFile(reader_->handle) : unzGoToNextFile(reader_->handle)) == UNZ_OK);
        unz_file_info64 facts{};
        unz64_file_pos place{};
        require(unzGetCurrentFileInfo64(reader_->handle, &facts, name.data(), name.size(), extra.data(), extra.size(),
                                        nullptr, 0) == UNZ_OK);
        require(unzGetFilePos64(reader_->handle, &place) == UNZ_OK);

        const bool is_encrypted = (facts.flag & 1U) != 0;
        Entry& entry = entries_[name.substr(0, facts.size_filename)] = {
            .is_stored = facts.compression_method == 0 && !is_encrypted,
            .place_in_directory = place.pos_in_zip_directory,
            .number = place.num_of_file};
        read_extent(entry, record_at(place.pos_in_zip_directory, kDirectoryRecordBytes, "PK\1\2"),
                    std::string_view(extra).substr(0, facts.size_file_extra));
    }
}

ZipArchive::~ZipArchive() = default;

void ZipArchive::require(bool is_sound) const {
    if (reader_->failure) std::rethrow_exception(reader_->failure);
    if (is_sound) return;
    fail(ErrorCode::InvalidFile,
         "{} is a zip archive, as PyTorch's pickles are, but cut short or damaged; download it again",
         reader_->source.name());
}

std::string ZipArchive::record_at(std::uint64_t offset, std::uint64_t size, std::string_view signature) {
    std::string record(size, '\0');
    reader_->position = offset;
    require(reader_->read(record.data(), size) == size && record.starts_with(signature));
    return record;
}

std::uint64_t ZipArchive::offset_of(const Entry& entry) {
    const std::string record = record_at(entry.local_record, kLocalRecordBytes, "PK\3\4");
    const std::uint64_t offset = entry.local_record + kLocalRecordBytes +
                                 number_at<std::uint16_t>(record, kPlaceOfNameLength) +
                                 number_at<std::uint16_t>(record, kPlaceOfExtraLength);
    const std::uint64_t size = reader_->source.size();
    require(offset <= size && entry.size <= size - offset);
    return offset;
}

std::string ZipArchive::read(const Entry& entry) {
    if (entry.size > kMaxHeaderBytes) {
        fail(ErrorCode::Unsupported, "{} holds more than 100 MB besides its tensors, which is the limit",
             reader_->source.name());
    }
    if (entry.is_stored) return reader_->source.read_text(offset_of(entry), entry.size);

    const unz64_file_pos place{entry.place_in_directory, entry.number};
    require(unzGoToFilePos64(reader_->handle, &place) == UNZ_OK);
    require(unzOpenCurrentFile(reader_->handle) == UNZ_OK);
    std::string bytes(entry.size, '\0');
    const int count = unzReadCurrentFile(reader_->handle, bytes.data(), static_cast<unsigned>(bytes.size()));
    require(count == static_cast<int>(bytes.size()));
    return bytes;
}

}  // namespace ql
