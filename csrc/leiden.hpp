#pragma once

#include <cstdint>
#include <vector>

#include "interrupt.hpp"

namespace fastdc {

// A symmetric matrix of non-negative weights in compressed sparse rows.
struct Adjacency {
    int32_t n_nodes;
    const int64_t* offsets;
    const int32_t* targets;
    const float* weights;
};

// Improves `labels` (one a node, each below n_nodes) for modularity at this resolution.
// The communities returned are connected, and numbered from 0 in order of their first nodes.
std::vector<int32_t> leiden(const Adjacency& adjacency, std::vector<int32_t> labels, double resolution,
                            int n_iterations, uint64_t seed, const Poll& poll);

}  // namespace fastdc
