#pragma once

#include <vector>

#include "neighbor_lists.hpp"
#include "table.hpp"

namespace fastdc {

// One row's links in the search graph: two cache lines.
struct Links {
    static constexpr int kCapacity = 31;
    int32_t count;
    int32_t rows[kCapacity];
};

// One thread's best-first search for a row of the table. It keeps the `width` nearest rows that it meets.
class alignas(kCacheLine) Beam {
public:
    Beam(const Table& table, const Links* links, NeighborLists& lists)
        : table_(table), links_(links), lists_(lists), seen_(table.size(), 0) {}

    void start(int32_t row, int width);
    void visit(const int32_t* rows, int count);
    // Follows links, from the nearest rows first, until it has followed those of every row kept.
    void explore();
    // Gives each distance measured to the lists of both its rows. This ends the search.
    void share();

    const Key* keys() const { return keys_.data(); }  // sorted, and padded with kNoKey
    int size() const { return count_keys(keys_.data(), static_cast<int>(keys_.size())); }

private:
    const Table& table_;
    const Links* links_;
    NeighborLists& lists_;
    std::vector<uint16_t> seen_;  // equal to `stamp_` for the rows measured in this search
    uint16_t stamp_ = 0;
    int32_t row_ = 0;
    std::vector<Key> keys_;       // a key's flag says that its links were followed
    std::vector<Key> wanted_by_;  // the rows whose own lists may take this one; the first `n_wanted_` count
    size_t n_wanted_ = 0;
};

}  // namespace fastdc
