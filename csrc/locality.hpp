#pragma once

#include "table.hpp"

namespace fastdc {

// The table's rows in the order of the leaves of a balanced 2-means tree.
std::vector<int32_t> locality_order(const Table& table, uint64_t seed, const Workers& workers);

}  // namespace fastdc
