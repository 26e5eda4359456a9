#pragma once

#include <cstdint>
#include <vector>

#include "interrupt.hpp"

namespace fastdc {

// The cheapest matching in a row-major matrix of finite costs, of any shape.
// Returns each row's column, or -1 for the rows left over when there are fewer columns.
std::vector<int64_t> hungarian(const double* cost, int64_t n_rows, int64_t n_columns, const Poll& poll);

}  // namespace fastdc
