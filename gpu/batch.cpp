#include "gpu/batch.h"

#include <atomic>
#include <cstring>
#include <functional>

namespace ql::gpu {
namespace {

std::atomic<std::uint64_t> staged_total = 0;

void stage(void* to, const void* from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
    staged_total += bytes;
}

}  // namespace

bool Arena::holds(const void* address) const {
    const std::less<const void*> before;
    return !before(address, whole_.data()) && before(address, whole_.data() + whole_.size());
}

std::uint8_t* Arena::take_bytes(std::size_t bytes) {
    if (bytes == 0) return nullptr;
    if (round_up(bytes, kAlignment) > room()) throw NoRoom();
    std::uint8_t* start = whole_.data() + used_;
    used_ += round_up(bytes, kAlignment);
    return start;
}

void Batch::upload_to(void* device, const void* host, std::size_t bytes) {
    if (bytes == 0) return;
    if (!pinned_.holds(host)) {
        auto* pinned = pinned_.take<std::uint8_t>(bytes);
        stage(pinned, host, bytes);
        host = pinned;
    }
    add(Copy{Copy::Way::ToDevice, device, host, bytes});
}

void Batch::download_to(void* host, const void* device, std::size_t bytes) {
    if (bytes == 0) return;
    if (!pinned_.holds(host)) {
        auto* pinned = pinned_.take<std::uint8_t>(bytes);
        deliveries_.push_back({Copy::Way::ToHost, host, pinned, bytes});
        host = pinned;
    }
    add(Copy{Copy::Way::ToHost, host, device, bytes});
}

void Batch::deliver() const {
    for (const Copy& copy : deliveries_) stage(copy.to, copy.from, copy.bytes);
}

std::uint64_t bytes_staged() { return staged_total; }

}  // namespace ql::gpu
