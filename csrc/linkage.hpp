#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "interrupt.hpp"

namespace fastdc {

enum class Linkage { kAverage, kWard };

// Merges m weighted items two at a time, the pair of highest affinity first. Item i is node i, and merge i
// makes node m + i. All items of a group are merged before any two groups are. `affinity` is a symmetric
// m x m matrix; for Ward's method it holds the merges' costs, negated.
std::vector<std::array<int32_t, 2>> agglomerate(std::vector<float> affinity, std::vector<float> weights,
                                                const std::vector<int32_t>& groups, Linkage linkage,
                                                const Poll& poll);

}  // namespace fastdc
