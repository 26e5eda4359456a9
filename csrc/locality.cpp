// The tree is built a level at a time: each span of the order is halved between two poles.
#include "locality.hpp"

namespace fastdc {
namespace {

constexpr int32_t kLeafSize = 16;
constexpr int32_t kPiece = 256;

struct Span {
    int32_t first, size;
};

struct Placed {
    float side;  // lower is nearer to the first pole
    int32_t row;

    bool operator<(const Placed& other) const {
        return (side < other.side) | ((side == other.side) & (row < other.row));
    }
};

// `poles` is two points laid out like the table's rows.
void place(const Table& table, const uint8_t* poles, const int32_t* rows, int count, Placed* out) {
    constexpr int kStep = 16;  // few enough to be in cache still for the second pole
    const auto value = [&](Distance distance) {
        return table.is_exact() ? as_float(distance) : static_cast<float>(distance);
    };
    for (; count > 0; rows += kStep, out += kStep, count -= kStep) {
        const int size = std::min(count, kStep);
        Distance to_first[kStep], to_second[kStep];
        table.measure(poles, rows, size, to_first);
        table.measure(poles + table.stride(), rows, size, to_second);
        for (int at = 0; at < size; ++at) out[at] = {value(to_first[at]) - value(to_second[at]), rows[at]};
    }
}

template <class Value, class Sum>
void average(const Table& table, const Placed* members, int count, uint8_t* out) {
    std::vector<Sum> sums(table.stride() / sizeof(Value), 0);
    for (int at = 0; at < count; ++at) {
        const Value* values = reinterpret_cast<const Value*>(table[members[at].row]);
        std::transform(sums.begin(), sums.end(), values, sums.begin(), std::plus<Sum>());
    }
    const auto mean = [share = 1.0f / count](Sum sum) { return static_cast<Value>(sum * share); };
    std::transform(sums.begin(), sums.end(), reinterpret_cast<Value*>(out), mean);
}

// Two random rows, improved by two steps of 2-means on a sample if the span is large enough to repay that.
void find_poles(const Table& table, const int32_t* rows, int32_t count, Random random, uint8_t* poles) {
    constexpr int kLargestHalf = 64;
    const size_t stride = table.stride();
    const int32_t first = random.below(count), second = (first + 1 + random.below(count - 1)) % count;
    std::memcpy(poles, table[rows[first]], stride);
    std::memcpy(poles + stride, table[rows[second]], stride);
    const int half = std::min(count / 16, kLargestHalf);
    if (half < 4) return;

    int32_t sample[2 * kLargestHalf];
    Placed placed[2 * kLargestHalf];
    std::generate_n(sample, 2 * half, [&] { return rows[random.below(count)]; });
    const auto move_pole = table.is_exact() ? average<float, float> : average<uint8_t, uint16_t>;
    for (int step = 0; step < 2; ++step) {
        place(table, poles, sample, 2 * half, placed);
        std::sort(placed, placed + 2 * half);
        move_pole(table, placed, half, poles);
        move_pole(table, placed + half, half, poles + stride);
    }
}

// A stable split keeps each half's rows in memory order, and is the same in every standard library.
void split_at_median(const Placed* placed, int32_t count, int32_t* rows) {
    std::vector<Placed> ranked(placed, placed + count);
    std::nth_element(ranked.begin(), ranked.begin() + count / 2, ranked.end());
    const Placed median = ranked[count / 2];
    int32_t next[2] = {count / 2, 0};
    for (int32_t at = 0; at < count; ++at) rows[next[placed[at] < median]++] = placed[at].row;
}

}  // namespace

std::vector<int32_t> locality_order(const Table& table, uint64_t seed, const Workers& workers) {
    std::vector<int32_t> order = count_to(table.size());
    std::vector<Placed> placed(table.size());
    std::vector<Span> spans{{0, table.size()}};  // the last is always a largest one
    const size_t pair = 2 * table.stride();

    for (Random seeds(seed); spans.back().size > kLeafSize;) {
        const uint64_t level_seed = seeds.next();
        const int32_t largest = spans.back().size, n_pieces = (largest - 1) / kPiece + 1;
        const int32_t spans_a_chunk = 1 + 4 * kPiece / largest;
        Buffer<uint8_t> poles(spans.size() * pair);
        workers.for_each(spans.size(), 16 + spans_a_chunk, [&](int32_t at, int) {
            find_poles(table, &order[spans[at].first], spans[at].size, Random(level_seed + at),
                       &poles[at * pair]);
        });
        workers.for_each(spans.size() * n_pieces, 4 + spans_a_chunk, [&](int32_t task, int) {
            const Span span = spans[task / n_pieces];
            const int32_t start = task % n_pieces * kPiece, first = span.first + start;
            const int32_t count = std::min(kPiece, span.size - start);
            place(table, &poles[task / n_pieces * pair], order.data() + first, count, placed.data() + first);
        });
        workers.for_each(spans.size(), spans_a_chunk, [&](int32_t at, int) {
            split_at_median(&placed[spans[at].first], spans[at].size, &order[spans[at].first]);
        });

        std::vector<Span> halves;
        for (const Span& span : spans) {
            halves.push_back({span.first, span.size / 2});
            halves.push_back({span.first + span.size / 2, span.size - span.size / 2});
        }
        spans = std::move(halves);
    }
    return order;
}

}  // namespace fastdc
