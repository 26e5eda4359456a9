// The innermost loops of the neighbour search, once for each instruction set. All give identical bits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace fastdc {

// A squared distance: a whole number between byte rows, a float's bits between float rows. Both sort as
// integers.
using Distance = uint32_t;

inline float as_float(Distance distance) {
    float value;
    std::memcpy(&value, &distance, sizeof value);
    return value;
}

// A distance and a row in one integer that sorts by distance, then by row. The lowest bit is a free flag.
// The bias makes every key a normal double too, so that SIMD can sort keys with floating-point min and max.
using Key = uint64_t;
constexpr Distance kKeyBias = 0x00100000;
constexpr Key kNoKey = 0x7FEFFFFFFFFFFFFF;  // after every real key, with the flag set
constexpr int kKeyBlock = 4;                // sorted lists of keys come in multiples of this

inline Key make_key(Distance distance, int32_t row) { return Key{distance + kKeyBias} << 32 | Key(row) << 1; }
inline Distance key_distance(Key key) { return static_cast<Distance>(key >> 32) - kKeyBias; }
inline int32_t key_row(Key key) { return static_cast<int32_t>(static_cast<uint32_t>(key) >> 1); }
inline int whole_blocks(int size) { return (size + kKeyBlock - 1) / kKeyBlock * kKeyBlock; }
inline int count_keys(const Key* list, int size) {
    return list[size - 1] != kNoKey ? size
                                    : static_cast<int>(std::lower_bound(list, list + size, kNoKey) - list);
}

constexpr size_t kCacheLine = 64;

inline void prefetch(const void* start, size_t n_bytes) {
    for (size_t at = 0; at < n_bytes; at += kCacheLine)
        __builtin_prefetch(static_cast<const char*>(start) + at);
}

constexpr int kLargestByte = 127;  // so that a difference fits a signed byte, and two squares a signed short

// Rows start every `stride` bytes from `base`. Writes the distance from `query` to each of `count` rows.
using Measure = void (*)(const uint8_t* query, const uint8_t* base, size_t stride, const int32_t* rows,
                         int count, Distance* out);

struct Simd {
    const char* name;
    Measure measure_bytes;  // the stride is a whole number of cache lines
    Measure measure_floats;
    // Merges keys into a sorted list of fixed size, dropping the largest. Keys already there are skipped.
    void (*insert)(Key* list, int size, const Key* keys, int count);
};

// The paths that this processor can run, fastest first.
std::vector<Simd> supported_simd();

}  // namespace fastdc
