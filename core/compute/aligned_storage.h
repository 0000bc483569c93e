#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace ql {

/// Room for `count` elements that starts on a cache line, so that no vector is loaded from two. Growing loses the
/// content.
template <class T>
T* aligned_storage(std::vector<T>& storage, std::size_t count) {
    constexpr std::size_t kCacheLine = 64;
    const std::size_t needed = count + (kCacheLine / sizeof(T));
    if (storage.size() < needed) {
        // Freeing first keeps the old and the new memory from counting at once.
        storage = std::vector<T>();
        storage.resize(needed);
    }
    void* start = storage.data();
    std::size_t room = storage.size() * sizeof(T);
    return static_cast<T*>(std::align(kCacheLine, count * sizeof(T), start, room));
}

}  // namespace ql
