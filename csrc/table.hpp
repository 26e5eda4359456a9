// The search's own copy of the rows: compact, aligned, and ordered so that near rows lie near in memory.
#pragma once

#include <vector>

#include "buffer.hpp"
#include "parallel.hpp"
#include "random.hpp"
#include "simd.hpp"

namespace fastdc {

// The caller's rows: row-major, finite, and small enough that squared distances fit a float.
struct Matrix {
    const float* values;
    int32_t n_rows;
    size_t width;

    const float* operator[](int32_t row) const { return values + row * width; }
};

class Table {
public:
    // These rows of the matrix, as they are.
    static Table of_floats(const Matrix& matrix, std::vector<int32_t> rows, const Simd& simd,
                           const Workers& workers);

    // Every row of `guide`, which is the matrix or a projection of it, at one byte a value and with one step
    // for all columns. The furthest few rows are clipped, since they would otherwise flatten the rest.
    static Table of_bytes(const Matrix& matrix, const Matrix& guide, uint64_t seed, const Simd& simd,
                          const Workers& workers);

    void sort_by_locality(uint64_t seed, const Workers& workers);

    int32_t size() const { return static_cast<int32_t>(sources_.size()); }
    size_t stride() const { return stride_; }
    const Simd& simd() const { return simd_; }
    int32_t source(int32_t row) const { return sources_[row]; }  // its row in the matrix
    const uint8_t* operator[](int32_t row) const { return data_.data() + row * stride_; }

    bool is_exact() const { return is_exact_; }
    // Given one of a row's neighbours as measured here and in the matrix: is the table too coarse for that
    // row?
    bool misplaces(int32_t row, Key measured, Key truth) const;

    void measure(const uint8_t* point, const int32_t* rows, int count, Distance* out) const {
        (is_exact_ ? simd_.measure_floats : simd_.measure_bytes)(point, data_.data(), stride_, rows, count,
                                                                 out);
    }
    void measure(int32_t row, const int32_t* others, int count, Distance* out) const {
        measure((*this)[row], others, count, out);
    }

    // Turns a row's sorted list into keys of the matrix's rows and their true distances. Returns how many.
    int remeasure(int32_t row, const Key* list, int length, Key* out) const;

private:
    Table(const Matrix& matrix, std::vector<int32_t> sources, size_t stride, const Simd& simd, bool is_exact)
        : matrix_(matrix),
          simd_(simd),
          is_exact_(is_exact),
          stride_(stride),
          sources_(std::move(sources)),
          data_(sources_.size() * stride) {}

    Matrix matrix_;
    Simd simd_;
    bool is_exact_;
    size_t stride_;
    std::vector<int32_t> sources_;
    Buffer<uint8_t> data_;

    // For bytes only.
    double step_ = 0;
    size_t n_columns_ = 0;
    std::vector<uint8_t> clipped_;  // by the matrix's rows
};

}  // namespace fastdc
