#include "simd.hpp"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace fastdc {
namespace {

constexpr size_t kLanes =
    8;  // every path sums floats in this many lanes, then pairwise, with no fused multiply-add

namespace portable {

void measure_bytes(const uint8_t* query, const uint8_t* base, size_t stride, const int32_t* rows, int count,
                   Distance* out) {
    for (int at = 0; at < count; ++at) {
        const uint8_t* row = base + rows[at] * stride;
        int32_t sum = 0;
        for (size_t column = 0; column < stride; ++column) {
            const int16_t gap = static_cast<int16_t>(query[column] - row[column]);
            sum += gap * gap;
        }
        out[at] = static_cast<Distance>(sum);
    }
}

void measure_floats(const uint8_t* query, const uint8_t* base, size_t stride, const int32_t* rows, int count,
                    Distance* out) {
    const size_t width = stride / sizeof(float), whole = width - width % kLanes;
    const float* a = reinterpret_cast<const float*>(query);
    for (int at = 0; at < count; ++at) {
        const float* b = reinterpret_cast<const float*>(base + rows[at] * stride);
        float sums[kLanes] = {};
        const auto add = [&](size_t first, size_t n_lanes) {
            for (size_t lane = 0; lane < n_lanes; ++lane) {
                const float gap = a[first + lane] - b[first + lane];
                sums[lane] += gap * gap;
            }
        };
        for (size_t first = 0; first < whole; first += kLanes) add(first, kLanes);
        add(whole, width - whole);
        const float sum =
            ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
        std::memcpy(out + at, &sum, sizeof sum);
    }
}

void insert(Key* list, int size, const Key* keys, int count) {
    for (int at = 0; at < count; ++at) {
        Key* place = std::lower_bound(list, list + size, keys[at]);
        if (place == list + size || *place == keys[at]) continue;
        std::copy_backward(place, list + size - 1, list + size);
        *place = keys[at];
    }
}

}  // namespace portable

#ifdef __x86_64__
#define FASTDC_AVX2 __attribute__((target("avx2")))
#define FASTDC_AVX512 __attribute__((target("avx2,avx512f,avx512bw")))

// Rows are measured four at a time, to share the query's loads and the final sums.
// A last, short group repeats its last row.
struct Four {
    const uint8_t* row[4];

    Four(const uint8_t* base, size_t stride, const int32_t* rows, int at, int count) {
        for (int slot = 0; slot < 4; ++slot) row[slot] = base + rows[std::min(at + slot, count - 1)] * stride;
    }
};

namespace avx2 {

FASTDC_AVX2 inline __m256i load(const uint8_t* bytes) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
}

FASTDC_AVX2 inline __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

FASTDC_AVX2 inline void store(__m128i four, int at, int count, Distance* out) {
    if (at + 4 <= count) return _mm_storeu_si128(reinterpret_cast<__m128i*>(out + at), four);
    out[std::min(at + 2, count - 1)] = _mm_extract_epi32(four, 2);
    out[std::min(at + 1, count - 1)] = _mm_extract_epi32(four, 1);
    out[at] = _mm_extract_epi32(four, 0);
}

FASTDC_AVX2 inline __m128i totals(const __m256i (&sums)[4]) {
    const __m256i a =
        _mm256_add_epi32(_mm256_unpacklo_epi32(sums[0], sums[1]), _mm256_unpackhi_epi32(sums[0], sums[1]));
    const __m256i b =
        _mm256_add_epi32(_mm256_unpacklo_epi32(sums[2], sums[3]), _mm256_unpackhi_epi32(sums[2], sums[3]));
    const __m256i halves = _mm256_add_epi32(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    return _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

FASTDC_AVX2 void measure_bytes(const uint8_t* query, const uint8_t* base, size_t stride, const int32_t* rows,
                               int count, Distance* out) {
    const __m256i ones = _mm256_set1_epi16(1);
    for (int at = 0; at < count; at += 4) {
        const Four four(base, stride, rows, at, count);
        __m256i sums[4] = {};
        for (size_t line = 0; line < stride; line += kCacheLine) {
            for (size_t half = 0; half < kCacheLine; half += sizeof(__m256i)) {
                const __m256i own = load(query + line + half);
                for (int slot = 0; slot < 4; ++slot) {
                    const __m256i gaps =
                        _mm256_abs_epi8(_mm256_sub_epi8(own, load(four.row[slot] + line + half)));
                    sums[slot] = _mm256_add_epi32(sums[slot],
                                                  _mm256_madd_epi16(_mm256_maddubs_epi16(gaps, gaps), ones));
                }
            }
        }
        store(totals(sums), at, count, out);
    }
}

FASTDC_AVX2 inline __m256 add_squares(__m256 sums, __m256 a, __m256 b) {
    const __m256 gaps = _mm256_sub_ps(a, b);
    return _mm256_add_ps(sums, _mm256_mul_ps(gaps, gaps));
}

FASTDC_AVX2 void measure_floats(const uint8_t* query, const uint8_t* base, size_t stride, const int32_t* rows,
                                int count, Distance* out) {
    const size_t whole = stride - stride % sizeof(__m256);
    const __m256i rest = first_lanes(static_cast<int>((stride - whole) / sizeof(float)));
    for (int at = 0; at < count; at += 4) {
        const Four four(base, stride, rows, at, count);
        __m256 sums[4] = {};
        for (size_t first = 0; first < whole; first += sizeof(__m256)) {
            const __m256 own = _mm256_castsi256_ps(load(query + first));
            for (int slot = 0; slot < 4; ++slot) {
                sums[slot] = add_squares(sums[slot], own, _mm256_castsi256_ps(load(four.row[slot] + first)));
            }
        }
        if (whole < stride) {
            const __m256 own = _mm256_maskload_ps(reinterpret_cast<const float*>(query + whole), rest);
            for (int slot = 0; slot < 4; ++slot) {
                const float* other = reinterpret_cast<const float*>(four.row[slot] + whole);
                sums[slot] = add_squares(sums[slot], own, _mm256_maskload_ps(other, rest));
            }
        }
        const __m256 halves =
            _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
        const __m128 squares = _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1));
        store(_mm_castps_si128(squares), at, count, out);
    }
}

// list[i] = min(list[i], max(list[i - 1], key)) inserts without a branch that depends on the key's place.
FASTDC_AVX2 void insert(Key* list, int size, const Key* keys, int count) {
    if (size > 96) return portable::insert(list, size, keys, count);  // long lists repay a binary search
    __m256i* blocks = reinterpret_cast<__m256i*>(list);
    const int n_blocks = size / kKeyBlock;
    for (int at = 0; at < count; ++at) {
        const __m256i key = _mm256_set1_epi64x(static_cast<int64_t>(keys[at]));
        __m256i equal = _mm256_setzero_si256();
        for (int block = 0; block < n_blocks; ++block) {
            equal = _mm256_or_si256(equal, _mm256_cmpeq_epi64(key, _mm256_loadu_si256(blocks + block)));
        }
        if (!_mm256_testz_si256(equal, equal)) continue;

        __m256d carried = _mm256_setzero_pd();
        for (int block = 0; block < n_blocks; ++block) {
            const __m256d old = _mm256_castsi256_pd(_mm256_loadu_si256(blocks + block));
            const __m256d rotated = _mm256_permute4x64_pd(old, _MM_SHUFFLE(2, 1, 0, 3));
            const __m256d before = _mm256_blend_pd(rotated, carried, 1);
            const __m256d merged = _mm256_min_pd(old, _mm256_max_pd(before, _mm256_castsi256_pd(key)));
            _mm256_storeu_si256(blocks + block, _mm256_castpd_si256(merged));
            carried = rotated;
        }
    }
}

}  // namespace avx2

namespace avx512 {

FASTDC_AVX512 void measure_bytes(const uint8_t* query, const uint8_t* base, size_t stride,
                                 const int32_t* rows, int count, Distance* out) {
    const __m512i ones = _mm512_set1_epi16(1);
    for (int at = 0; at < count; at += 4) {
        const Four four(base, stride, rows, at, count);
        __m512i sums[4] = {};
        for (size_t line = 0; line < stride; line += kCacheLine) {
            const __m512i own = _mm512_loadu_si512(query + line);
            for (int slot = 0; slot < 4; ++slot) {
                const __m512i gaps =
                    _mm512_abs_epi8(_mm512_sub_epi8(own, _mm512_loadu_si512(four.row[slot] + line)));
                sums[slot] =
                    _mm512_add_epi32(sums[slot], _mm512_madd_epi16(_mm512_maddubs_epi16(gaps, gaps), ones));
            }
        }
        __m256i folded[4];
        for (int slot = 0; slot < 4; ++slot) {
            folded[slot] = _mm256_add_epi32(_mm512_castsi512_si256(sums[slot]),
                                            _mm512_extracti64x4_epi64(sums[slot], 1));
        }
        avx2::store(avx2::totals(folded), at, count, out);
    }
}

}  // namespace avx512
#endif

}  // namespace

std::vector<Simd> supported_simd() {
    std::vector<Simd> paths;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw")) {
        paths.push_back({"avx512", avx512::measure_bytes, avx2::measure_floats, avx2::insert});
    }
    if (__builtin_cpu_supports("avx2"))
        paths.push_back({"avx2", avx2::measure_bytes, avx2::measure_floats, avx2::insert});
#endif
    paths.push_back({"portable", portable::measure_bytes, portable::measure_floats, portable::insert});
    return paths;
}

}  // namespace fastdc
