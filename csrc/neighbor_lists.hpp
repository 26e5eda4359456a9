#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "buffer.hpp"
#include "simd.hpp"

namespace fastdc {

// For each row, the nearest rows offered so far. Any thread may offer at any time, and the lists that result
// do not depend on the order of the offers. Read a list only while nobody offers to it.
class NeighborLists {
public:
    NeighborLists(int32_t n_rows, int length, const Simd& simd)
        : length_(length), keys_(size_t(n_rows) * length), radii_(n_rows), insert_(simd.insert) {
        std::fill_n(keys_.data(), size_t(n_rows) * length, kNoKey);
        for (std::atomic<Distance>& radius : radii_)
            radius.store(key_distance(kNoKey), std::memory_order_relaxed);
    }

    int length() const { return length_; }
    const Key* operator[](int32_t row) const { return &keys_[size_t(row) * length_]; }

    // An offer further than this would be refused. Safe to read at any time.
    Distance radius(int32_t row) const { return radii_[row].load(std::memory_order_relaxed); }

    void offer(int32_t row, const Key* keys, int count) {
        std::atomic<Distance>& radius = radii_[row];
        while (radius.exchange(kLocked, std::memory_order_acquire) == kLocked) std::this_thread::yield();
        Key* list = &keys_[size_t(row) * length_];
        insert_(list, length_, keys, count);
        radius.store(key_distance(list[length_ - 1]), std::memory_order_release);
    }

    void prefetch(int32_t row) const { fastdc::prefetch((*this)[row], length_ * sizeof(Key)); }

private:
    static constexpr Distance kLocked =
        ~Distance{0};  // a radius is its list's lock too, and a locked one admits all

    int length_;
    Buffer<Key> keys_;
    std::vector<std::atomic<Distance>> radii_;
    decltype(Simd::insert) insert_;
};

}  // namespace fastdc
