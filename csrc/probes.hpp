#pragma once

#include "neighbor_lists.hpp"
#include "table.hpp"

namespace fastdc {

// The nearest other rows of each of these rows, by measuring against the whole table. List i belongs to
// rows[i].
NeighborLists scan(const Table& table, const int32_t* rows, int32_t count, int length,
                   const Workers& workers);

// A sample of rows whose true neighbours are known. Every choice that depends on the data is made on them.
class Probes {
public:
    Probes(const Table& table, int k, uint64_t seed, const Workers& workers);

    // How long lists in the table's order must be to hold nearly all of the true k nearest;
    // 0 if the table is too coarse to rank them.
    int list_length() const { return list_length_; }

    // The share of true neighbours found. list_of(row, worker) gives a row's sorted keys.
    template <class ListOf>
    double recall(const Workers& workers, ListOf list_of) const {
        std::atomic<int64_t> total{0};
        workers.for_each(probes_.size(), 16, [&](int32_t at, int worker) {
            total += hits(probes_[at], list_of(probes_[at].row, worker));
        });
        return static_cast<double>(total) / k_ / probes_.size();
    }

private:
    struct Probe {
        int32_t row;
        Distance radius;  // the true distance to its k-th neighbour
    };
    int hits(const Probe& probe, const Key* list) const;

    const Table& table_;
    int k_, list_length_ = 0;
    std::vector<Probe> probes_;
};

}  // namespace fastdc
