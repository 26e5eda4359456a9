#include "table.hpp"

#include <cmath>

#include "locality.hpp"

namespace fastdc {
namespace {

constexpr int kChunk = 256;

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

struct Grid {
    std::vector<float> centres;
    float reach;  // from a column's centre to either end of its range
};

Grid fit_grid(const Matrix& matrix, uint64_t seed, const Workers& workers) {
    constexpr int kSample = 2048, kCentreSample = 256, kStrays = 4;
    Random random(seed);
    std::vector<const float*> sample(kSample);
    for (const float*& row : sample) row = matrix[random.below(matrix.n_rows)];

    // The middle of each column's range, without its two most extreme values at either end.
    Grid grid{std::vector<float>(matrix.width), 0};
    workers.for_each(matrix.width, kChunk, [&](int32_t column, int) {
        float values[kCentreSample];
        for (int at = 0; at < kCentreSample; ++at) values[at] = sample[at][column];
        std::partial_sort(values, values + 3, values + kCentreSample);
        const float low = values[2];
        std::partial_sort(values, values + 3, values + kCentreSample, std::greater<>());
        grid.centres[column] = low + (values[2] - low) / 2;
    });

    std::vector<float> reaches(kSample, 0);
    workers.for_each(kSample, kChunk, [&](int32_t at, int) {
        float reach = 0;
        for (size_t column = 0; column < matrix.width; ++column) {
            reach = std::max(reach, std::abs(sample[at][column] - grid.centres[column]));
        }
        reaches[at] = reach;
    });
    std::nth_element(reaches.begin(), reaches.begin() + kStrays, reaches.end(), std::greater<>());
    grid.reach = std::max(reaches[kStrays], 1e-30f);
    return grid;
}

// Returns whether a value had to be clipped.
bool encode(const float* __restrict values, const float* __restrict centres, size_t width, float scale,
            uint8_t* __restrict codes) {
    constexpr float kTop = kLargestByte + 0.5f, kMiddle = (kLargestByte + 1) / 2.0f;
    int clipped = 0;
    for (size_t column = 0; column < width; ++column) {
        const float level = (values[column] - centres[column]) * scale + kMiddle;
        clipped |= (level < -1) | (level > kTop + 1);
        const float above = level > 0 ? level : 0;
        codes[column] = static_cast<uint8_t>(static_cast<int32_t>(above < kTop ? above : kTop));
    }
    return clipped;
}

}  // namespace

Table Table::of_floats(const Matrix& matrix, std::vector<int32_t> rows, const Simd& simd,
                       const Workers& workers) {
    const size_t used = matrix.width * sizeof(float), stride = round_up(used, kCacheLine / 2);
    Table table(matrix, std::move(rows), stride, simd, true);
    workers.for_each(table.size(), kChunk, [&](int32_t row, int) {
        uint8_t* bytes = &table.data_[row * stride];
        std::memcpy(bytes, matrix[table.source(row)], used);
        std::memset(bytes + used, 0, stride - used);
    });
    return table;
}

Table Table::of_bytes(const Matrix& matrix, const Matrix& guide, uint64_t seed, const Simd& simd,
                      const Workers& workers) {
    const Grid grid = fit_grid(guide, seed, workers);
    const float scale = kLargestByte / (2 * grid.reach);
    const size_t stride = round_up(guide.width, kCacheLine);
    Table table(matrix, count_to(matrix.n_rows), stride, simd, false);
    table.step_ = 1.0 / scale;
    table.n_columns_ = guide.width;
    table.clipped_.resize(matrix.n_rows);
    workers.for_each(table.size(), kChunk, [&](int32_t row, int) {
        uint8_t* bytes = &table.data_[row * stride];
        table.clipped_[row] = encode(guide[row], grid.centres.data(), guide.width, scale, bytes);
        std::memset(bytes + guide.width, 0, stride - guide.width);
    });
    return table;
}

void Table::sort_by_locality(uint64_t seed, const Workers& workers) {
    std::vector<int32_t> order = locality_order(*this, seed, workers);
    Buffer<uint8_t> sorted(size() * stride_);
    workers.for_each(size(), kChunk, [&](int32_t row, int) {
        std::memcpy(&sorted[row * stride_], (*this)[order[row]], stride_);
        order[row] = source(order[row]);
    });
    data_ = std::move(sorted);
    sources_ = std::move(order);
}

bool Table::misplaces(int32_t row, Key measured, Key truth) const {
    if (is_exact_) return false;
    const bool mostly_rounding =
        key_distance(measured) <= n_columns_ / 2;  // which adds 1/6 a column on average
    const bool mostly_unseen = 4 * step_ * step_ * key_distance(measured) < as_float(key_distance(truth));
    return clipped_[source(row)] || mostly_rounding || mostly_unseen;
}

int Table::remeasure(int32_t row, const Key* list, int length, Key* out) const {
    constexpr int kStep = 32;
    const auto bytes = [](const float* values) { return reinterpret_cast<const uint8_t*>(values); };
    const int count = count_keys(list, length);
    for (int first = 0; first < count; first += kStep) {
        const int size = std::min(kStep, count - first);
        int32_t others[kStep];
        Distance distances[kStep];
        for (int at = 0; at < size; ++at) others[at] = source(key_row(list[first + at]));
        simd_.measure_floats(bytes(matrix_[source(row)]), bytes(matrix_.values),
                             matrix_.width * sizeof(float), others, size, distances);
        std::transform(distances, distances + size, others, out + first, make_key);
    }
    return count;
}

}  // namespace fastdc
