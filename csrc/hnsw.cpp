// Rows go in by batches. A batch's rows search the graph of the earlier ones, which nobody changes meanwhile,
// and then the links back to them are added in a fixed order. So threads cannot change the result.
//
// Rows arrive in random order, so the graph as it stood at an earlier size serves as an upper layer.
#include "hnsw.hpp"

namespace fastdc {
namespace {

constexpr int kLayerRatio = 16;          // of the sizes of adjacent layers
constexpr int kRoundRatio = 32;          // of the graph to a round of new rows, which may not see one another
constexpr int kOwnLinks = 16;            // the most that a new row chooses
constexpr int kKeptLinks = 24;           // the most left when a full row is pruned
constexpr size_t kBatchBytes = 1 << 22;  // bounds the time between polls while links are added back

// HNSW's rule for links: nearest first, dropping the candidates that a chosen row is nearer to than this row
// is. Copies of a chosen row are dropped too, or duplicates would link only to one another.
Links choose_links(const Table& table, const Key* sorted, int count, int most) {
    constexpr int kMostCandidates = 64;
    int32_t rows[kMostCandidates];
    Distance own[kMostCandidates], from_chosen[kMostCandidates];
    count = std::min(count, kMostCandidates);
    for (int at = 0; at < count; ++at) {
        rows[at] = key_row(sorted[at]);
        own[at] = std::max<Distance>(key_distance(sorted[at]), 1);
    }
    Links links{};
    while (count > 0 && links.count < most) {
        links.rows[links.count++] = rows[0];
        table.measure(rows[0], rows + 1, count - 1, from_chosen + 1);
        int kept = 0;
        for (int at = 1; at < count; ++at) {
            rows[kept] = rows[at];
            own[kept] = own[at];
            kept += from_chosen[at] >= own[at];
        }
        count = kept;
    }
    return links;
}

class Builder {
public:
    Builder(const Table& table, Links* links, std::vector<Beam>& beams, int width, const Workers& workers)
        : table_(table),
          links_(links),
          beams_(beams),
          width_(width),
          workers_(workers),
          ranks_(table.size()),
          inserted_(table.size(), 0) {}

    void build(uint64_t seed) {
        const int32_t n = table_.size(), batch = static_cast<int32_t>(1 + kBatchBytes / table_.stride());
        arrivals_ = Random(seed).permutation(n);
        std::vector<int32_t> layer_sizes{n};
        while (layer_sizes.back() >= 4 * kLayerRatio) layer_sizes.push_back(layer_sizes.back() / kLayerRatio);

        links_[arrivals_[0]] = {};
        inserted_[arrivals_[0]] = 1;
        for (int32_t done = 1; done < n;) {
            const int32_t size = std::clamp(done / kRoundRatio, 1, layer_sizes.back() - done);
            int32_t* round = arrivals_.data() + done;
            std::sort(round, round + size);  // so that a search finds the rows of the one before in cache
            for (int32_t first = 0; first < size; first += batch)
                insert(round + first, std::min(batch, size - first));
            done += size;
            if (done == layer_sizes.back() && done < n) {
                keep_layer(done);
                layer_sizes.pop_back();
            }
        }
    }

private:
    void insert(const int32_t* rows, int32_t count) {
        workers_.for_each(count, 32, [&](int32_t at, int worker) { link_from(rows[at], beams_[worker]); });
        const int64_t n_ranges = std::min(workers_.count, count / 256 + 1);
        workers_.for_each(n_ranges, 1, [&](int32_t range, int) {
            const int64_t n = table_.size();
            link_back_within(n * range / n_ranges, n * (range + 1) / n_ranges, rows, count);
        });
        for (int32_t at = 0; at < count; ++at) inserted_[rows[at]] = 1;
    }

    void link_from(int32_t row, Beam& beam) {
        // A greedy descent can end in the wrong one of several far-apart clusters, so the search also starts
        // from the rows beside this one in the table.
        constexpr int kEachSide = 4, kReach = 64;
        int32_t entries[1 + 2 * kEachSide] = {descend(row)};
        int n_entries = 1;
        for (const int step : {-1, 1}) {
            const int reach = std::min(kReach, step < 0 ? row : table_.size() - 1 - row);
            for (int away = 1, full = n_entries + kEachSide; away <= reach && n_entries < full; ++away) {
                entries[n_entries] = row + step * away;
                n_entries += inserted_[row + step * away];
            }
        }
        beam.start(row, width_);
        beam.visit(entries, n_entries);
        beam.explore();
        links_[row] = choose_links(table_, beam.keys(), beam.size(), kOwnLinks);
        beam.share();
    }

    // Walks greedily down the upper layers, and returns the row that it ends on.
    int32_t descend(int32_t row) const {
        Distance distances[Links::kCapacity];
        table_.measure(row, arrivals_.data(), 1, distances);
        Key best = make_key(distances[0], arrivals_[0]);
        for (const std::vector<Links>& layer : layers_) {
            for (Key before = kNoKey; best < before;) {
                before = best;
                const Links& links = layer[ranks_[key_row(best)]];
                table_.measure(row, links.rows, links.count, distances);
                for (int at = 0; at < links.count; ++at)
                    best = std::min(best, make_key(distances[at], links.rows[at]));
            }
        }
        return key_row(best);
    }

    // Adds the links back to a batch from the rows in [first, last), which no other thread touches.
    void link_back_within(int64_t first, int64_t last, const int32_t* batch, int32_t count) {
        constexpr size_t kAhead = 16;
        std::vector<std::pair<int32_t, int32_t>> pairs;
        for (int32_t at = 0; at < count; ++at) {
            prefetch(links_ + batch[std::min(at + 8, count - 1)], sizeof(Links));
            const Links& links = links_[batch[at]];
            for (int slot = 0; slot < links.count; ++slot) {
                if (links.rows[slot] >= first && links.rows[slot] < last)
                    pairs.emplace_back(links.rows[slot], batch[at]);
            }
        }
        for (size_t at = 0; at < pairs.size(); ++at) {
            if (at + kAhead < pairs.size()) prefetch(links_ + pairs[at + kAhead].first, sizeof(Links));
            add_link(pairs[at].first, pairs[at].second);
        }
    }

    void add_link(int32_t row, int32_t target) {
        Links& links = links_[row];
        links.rows[links.count++] = target;
        if (links.count < Links::kCapacity) return;
        Distance distances[Links::kCapacity];
        Key keys[Links::kCapacity];
        table_.measure(row, links.rows, links.count, distances);
        std::transform(distances, distances + links.count, links.rows, keys, make_key);
        std::sort(keys, keys + links.count);
        links = choose_links(table_, keys, links.count, kKeptLinks);
    }

    void keep_layer(int32_t size) {
        std::vector<Links>& layer = layers_.emplace_back(size);
        for (int32_t rank = 0; rank < size; ++rank) {
            ranks_[arrivals_[rank]] = rank;
            layer[rank] = links_[arrivals_[rank]];
        }
    }

    const Table& table_;
    Links* links_;
    std::vector<Beam>& beams_;
    int width_;
    const Workers& workers_;
    std::vector<int32_t> arrivals_,
        ranks_;  // the order of insertion, and its inverse for the upper layers' rows
    std::vector<uint8_t> inserted_;
    std::vector<std::vector<Links>> layers_;  // smallest first, each indexed by rank
};

}  // namespace

void build_hnsw(const Table& table, Links* links, std::vector<Beam>& beams, int width, uint64_t seed,
                const Workers& workers) {
    Builder(table, links, beams, width, workers).build(seed);
}

}  // namespace fastdc
