#pragma once

#include <optional>

#include "table.hpp"

namespace fastdc {

struct KnnSettings {
    int k;          // from 1 to the number of rows - 1
    double recall;  // searches widen until a sample of rows has this share of its true neighbours
    int min_width;  // of a search: how many of the nearest rows it keeps and follows
    int max_width;
    uint64_t seed;
};

// Each row's k nearest other rows, approximately, and their exact Euclidean distances, nearest first.
// Both outputs are row-major, n_rows × k. They depend on neither the workers nor the SIMD path.
// An orthogonal projection of the rows, if given, guides the search unless it proves too coarse.
void approximate_neighbors(const Matrix& matrix, const std::optional<Matrix>& projection,
                           const KnnSettings& settings, const Simd& simd, const Workers& workers,
                           int64_t* indices, float* distances);

}  // namespace fastdc
