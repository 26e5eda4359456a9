#pragma once

#include "beam.hpp"

namespace fastdc {

// Builds a hierarchical navigable small world graph (Malkov and Yashunin, 2018) over all the table's rows,
// and leaves its bottom layer in `links`. The beams, one a worker, read those links and share every distance
// they meet. The result depends on the seed but not on the number of workers.
void build_hnsw(const Table& table, Links* links, std::vector<Beam>& beams, int width, uint64_t seed,
                const Workers& workers);

}  // namespace fastdc
