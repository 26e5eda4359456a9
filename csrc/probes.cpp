#include "probes.hpp"

#include <numeric>

namespace fastdc {
namespace {

constexpr int32_t kProbes = 256;
constexpr int kLeastSpare = 3;
constexpr double kRankingLoss = 0.003;  // the share of true neighbours that may fall off the end of the lists

}  // namespace

NeighborLists scan(const Table& table, const int32_t* rows, int32_t count, int length,
                   const Workers& workers) {
    constexpr int32_t kLargestPiece = 256;
    const int32_t piece =
        std::clamp(static_cast<int32_t>((24 << 10) / table.stride()) / 4 * 4, 4, kLargestPiece);
    NeighborLists lists(count, length, table.simd());
    workers.for_each((table.size() - 1) / piece + 1, 4, [&](int32_t number, int) {
        int32_t others[kLargestPiece];
        Distance distances[kLargestPiece];
        Key keys[kLargestPiece];
        const int size = std::min(piece, table.size() - number * piece);
        std::iota(others, others + size, number * piece);
        for (int32_t list = 0; list < count; ++list) {
            table.measure(rows[list], others, size, distances);
            const Distance radius = lists.radius(list);
            int n_keys = 0;
            for (int at = 0; at < size; ++at) n_keys += distances[at] <= radius;
            if (n_keys == 0) continue;
            n_keys = 0;
            for (int at = 0; at < size; ++at) {
                keys[n_keys] = make_key(distances[at], others[at]);
                n_keys += (distances[at] <= radius) & (others[at] != rows[list]);
            }
            lists.offer(list, keys, n_keys);
        }
    });
    return lists;
}

Probes::Probes(const Table& table, int k, uint64_t seed, const Workers& workers) : table_(table), k_(k) {
    Random random(seed);
    std::vector<int32_t> rows(std::min(kProbes, table.size()));
    for (size_t at = 0; at < rows.size(); ++at) {  // one from each stretch of the table, and so of space
        const size_t first = at * table.size() / rows.size(), last = (at + 1) * table.size() / rows.size();
        rows[at] = static_cast<int32_t>(first) + random.below(static_cast<int32_t>(last - first));
    }
    const int longest = whole_blocks(table.is_exact() ? k : 2 * k + 12), depth = whole_blocks(longest + k);
    const NeighborLists nearest = scan(table, rows.data(), static_cast<int32_t>(rows.size()), depth, workers);

    std::vector<int64_t> found_at(depth, 0);  // true neighbours, by their place in the table's order
    std::vector<Key> truth(depth);
    for (size_t at = 0; at < rows.size(); ++at) {
        const Key* list = nearest[static_cast<int32_t>(at)];
        const int count = table.remeasure(rows[at], list, depth, truth.data());
        if (table.misplaces(rows[at], list[k - 1], truth[k - 1])) continue;  // it will be searched for again
        std::vector<Key> sorted(truth.begin(), truth.begin() + count);
        std::nth_element(sorted.begin(), sorted.begin() + k - 1, sorted.end());
        const Distance radius = key_distance(sorted[k - 1]);
        probes_.push_back({rows[at], radius});
        for (int place = 0, found = 0; found < k; ++place) {
            if (key_distance(truth[place]) <= radius) ++found_at[place], ++found;
        }
    }
    if (2 * probes_.size() < rows.size()) return;
    for (int length = longest; length >= (table.is_exact() ? k : k + kLeastSpare); length -= kKeyBlock) {
        const int64_t lost = std::accumulate(found_at.begin() + length, found_at.end(), int64_t{0});
        if (lost <= kRankingLoss * k * probes_.size()) list_length_ = length;
    }
}

int Probes::hits(const Probe& probe, const Key* list) const {
    std::vector<Key> truth(list_length_);
    truth.resize(table_.remeasure(probe.row, list, list_length_, truth.data()));
    const auto inside = [&](Key key) { return key_distance(key) <= probe.radius; };
    return std::min(k_, static_cast<int>(std::count_if(truth.begin(), truth.end(), inside)));
}

}  // namespace fastdc
