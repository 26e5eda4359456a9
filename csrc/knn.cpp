// The all-points neighbour graph: build an HNSW over a compact copy of the rows, keeping every distance met
// in both rows' lists; search again from each row's own list, as widely as the probes need; rank the lists in
// full precision.
#include "knn.hpp"

#include <cmath>

#include "hnsw.hpp"
#include "probes.hpp"

namespace fastdc {
namespace {

constexpr int kChunk = 32;
constexpr size_t kFewestByteColumns = 17;     // below this, a row of floats is one cache line too
constexpr size_t kMostByteColumns = 1 << 16;  // beyond this, a sum of squared bytes could overflow
constexpr int kScannedPerWidth = 64;  // rows that a scan measures in the time of one unit of beam width

class Search {
public:
    Search(const Table& table, const Probes& probes, const Workers& workers)
        : table_(table),
          probes_(probes),
          workers_(workers),
          lists_(table.size(), probes.list_length(), table.simd()),
          links_(table.size()),
          n_listed_(std::min(lists_.length(), table.size() - 1)),
          starts_(size_t(table.size()) * n_listed_),
          all_(count_to(table.size())),
          beams_(workers.count, Beam(table, links_.data(), lists_)) {}

    NeighborLists run(const KnnSettings& settings) {
        int width = whole_blocks(std::max(settings.min_width, lists_.length()));
        build_hnsw(table_, links_.data(), beams_, width, settings.seed, workers_);
        fill_lists();
        // In a whole pass, other rows' searches find about half of what a row's own search misses.
        double trial_recall = 1 - 2 * (1 - settings.recall);
        while (recall() < settings.recall) {
            copy_starts();
            while (wider(width) <= settings.max_width && !scan_is_faster(width) &&
                   recall_at(width) < trial_recall) {
                width = wider(width);
            }
            if (scan_is_faster(width)) {
                scan_all();
                break;
            }
            search_all(width);
            if ((width = wider(width)) > settings.max_width) break;
            trial_recall = settings.recall;
        }
        return std::move(lists_);
    }

private:
    static int wider(int width) { return whole_blocks(width * 4 / 3); }
    bool scan_is_faster(int width) const { return int64_t{width} * kScannedPerWidth > table_.size(); }

    double recall() const {
        return probes_.recall(workers_, [&](int32_t row, int) { return lists_[row]; });
    }

    double recall_at(int width) {
        return probes_.recall(workers_,
                              [&](int32_t row, int worker) { return search(row, width, worker).keys(); });
    }

    // The `count` rows around this one in the table, itself included.
    const int32_t* around(int32_t row, int count) const {
        return &all_[std::clamp(row - count / 2, 0, table_.size() - count)];
    }

    // The rows around a row fill its list if it is short, and give a duplicate its copies.
    void fill_lists() {
        workers_.for_each(table_.size(), 8 * kChunk, [&](int32_t row, int worker) {
            if (lists_[row][n_listed_ - 1] != kNoKey && key_distance(lists_[row][0]) > 0) return;
            Beam& beam = beams_[worker];
            beam.start(row, lists_.length());
            beam.visit(around(row, n_listed_ + 1), n_listed_ + 1);
            lists_.offer(row, beam.keys(), beam.size());
        });
    }

    // Searches start from a copy of the lists, since they change one another's.
    void copy_starts() {
        workers_.for_each(table_.size(), 32 * kChunk, [&](int32_t row, int) {
            std::transform(lists_[row], lists_[row] + n_listed_, &starts_[size_t(row) * n_listed_], key_row);
        });
    }

    Beam& search(int32_t row, int width, int worker) {
        Beam& beam = beams_[worker];
        beam.start(row, width);
        beam.visit(&starts_[size_t(row) * n_listed_], n_listed_);
        beam.visit(around(row, n_listed_ + 1), n_listed_ + 1);
        beam.explore();
        return beam;
    }

    void search_all(int width) {
        workers_.for_each(table_.size(), 1 + 32 * kChunk / width,
                          [&](int32_t row, int worker) { search(row, width, worker).share(); });
    }

    void scan_all() {
        constexpr int32_t kBlock = 256;
        for (int32_t first = 0; first < table_.size(); first += kBlock) {
            const int32_t count = std::min(kBlock, table_.size() - first);
            const NeighborLists nearest = scan(table_, &all_[first], count, lists_.length(), workers_);
            for (int32_t at = 0; at < count; ++at) lists_.offer(first + at, nearest[at], n_listed_);
        }
    }

    const Table& table_;
    const Probes& probes_;
    const Workers& workers_;
    NeighborLists lists_;
    Buffer<Links> links_;
    int n_listed_;  // in each full list
    Buffer<int32_t> starts_;
    std::vector<int32_t> all_;
    std::vector<Beam> beams_;
};

// Offers `result` the neighbours found among the table's rows, by their true distances. Returns the matrix's
// rows that the table was too coarse for.
std::vector<int32_t> add_neighbors(Table table, const KnnSettings& settings, const Workers& workers,
                                   NeighborLists& result) {
    const int k = std::min(settings.k, table.size() - 1);
    table.sort_by_locality(settings.seed, workers);
    const Probes probes(table, k, settings.seed, workers);
    if (probes.list_length() == 0) return count_to(table.size());
    const NeighborLists lists = Search(table, probes, workers).run(settings);

    std::vector<std::vector<Key>> scratch(workers.count, std::vector<Key>(lists.length() + kCacheLine));
    std::vector<uint8_t> misplaced(table.size());
    workers.for_each(table.size(), kChunk, [&](int32_t row, int worker) {
        Key* truth = scratch[worker].data();
        result.prefetch(table.source(row));
        result.offer(table.source(row), truth, table.remeasure(row, lists[row], lists.length(), truth));
        misplaced[row] = table.misplaces(row, lists[row][k - 1], truth[k - 1]);
    });
    std::vector<int32_t> pending;
    for (int32_t row = 0; row < table.size(); ++row) {
        if (misplaced[row]) pending.push_back(table.source(row));
    }
    return pending;
}

}  // namespace

void approximate_neighbors(const Matrix& matrix, const std::optional<Matrix>& projection,
                           const KnnSettings& settings, const Simd& simd, const Workers& workers,
                           int64_t* indices, float* distances) {
    const int k = settings.k;
    NeighborLists result(matrix.n_rows, whole_blocks(k), simd);
    std::vector<int32_t> pending = count_to(matrix.n_rows);
    const auto try_bytes = [&](const Matrix& guide) {
        if (pending.size() < static_cast<size_t>(matrix.n_rows)) return;
        if (guide.width < kFewestByteColumns || guide.width > kMostByteColumns) return;
        pending = add_neighbors(Table::of_bytes(matrix, guide, settings.seed, simd, workers), settings,
                                workers, result);
    };
    if (projection) try_bytes(*projection);
    try_bytes(matrix);
    // The neighbours of a row that bytes misplace are mostly such rows too, so those are searched among
    // themselves.
    if (pending.size() > 1) {
        add_neighbors(Table::of_floats(matrix, std::move(pending), simd, workers), settings, workers, result);
    }
    workers.for_each(matrix.n_rows, 32 * kChunk, [&](int32_t row, int) {
        for (int at = 0; at < k; ++at) {
            indices[size_t(row) * k + at] = key_row(result[row][at]);
            distances[size_t(row) * k + at] = std::sqrt(as_float(key_distance(result[row][at])));
        }
    });
}

}  // namespace fastdc
