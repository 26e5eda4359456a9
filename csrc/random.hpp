#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace fastdc {

inline std::vector<int32_t> count_to(int32_t size) {
    std::vector<int32_t> numbers(size);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

// SplitMix64. The standard library's distributions and shuffle differ between compilers; this does not.
class Random {
public:
    explicit Random(uint64_t seed) : state_(seed) {}

    uint64_t next() {
        uint64_t bits = state_ += 0x9E3779B97F4A7C15;
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
        return bits ^ (bits >> 31);
    }

    int32_t below(int32_t bound) {
        return static_cast<int32_t>(((next() >> 32) * static_cast<uint64_t>(bound)) >> 32);
    }

    std::vector<int32_t> permutation(int32_t size) {
        std::vector<int32_t> order = count_to(size);
        for (int32_t last = size - 1; last > 0; --last) std::swap(order[last], order[below(last + 1)]);
        return order;
    }

private:
    uint64_t state_;
};

}  // namespace fastdc
