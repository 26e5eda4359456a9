#include "beam.hpp"

namespace fastdc {
namespace {

constexpr int kFollowedAtOnce = 4;  // so that their cache misses overlap
constexpr int kStep = kFollowedAtOnce * Links::kCapacity;

}  // namespace

void Beam::start(int32_t row, int width) {
    if (++stamp_ == 0) {
        std::fill(seen_.begin(), seen_.end(), 0);
        stamp_ = 1;
    }
    row_ = row;
    seen_[row] = stamp_;
    n_wanted_ = 0;
    keys_.assign(width, kNoKey);
}

// Each filter writes every item and advances past those that pass, since a branch here could not be
// predicted.
void Beam::visit(const int32_t* rows, int count) {
    uint16_t* const seen = seen_.data();
    const uint16_t stamp = stamp_;
    for (; count > 0; rows += kStep, count -= kStep) {
        int32_t fresh[kStep];
        int n_fresh = 0;
        for (int at = 0, end = std::min(count, kStep); at < end; ++at) {
            const int32_t row = fresh[n_fresh] = rows[at];
            n_fresh += seen[row] != stamp;
            seen[row] = stamp;
        }
        Distance distances[kStep];
        table_.measure(row_, fresh, n_fresh, distances);

        if (wanted_by_.size() < n_wanted_ + kStep) wanted_by_.resize(2 * n_wanted_ + kStep);
        Key* wanted = wanted_by_.data() + n_wanted_;
        Key nearer[kStep];
        int n_nearer = 0;
        const Key furthest = keys_.back();
        const NeighborLists& lists = lists_;
        for (int at = 0; at < n_fresh; ++at) {
            const Key key = nearer[n_nearer] = *wanted = make_key(distances[at], fresh[at]);
            n_nearer += key < furthest;
            wanted += distances[at] <= lists.radius(fresh[at]);
        }
        n_wanted_ = wanted - wanted_by_.data();
        for (int at = 0; at < n_nearer; ++at) prefetch(links_ + key_row(nearer[at]), sizeof(Links));
        table_.simd().insert(keys_.data(), static_cast<int>(keys_.size()), nearer, n_nearer);
    }
}

void Beam::explore() {
    for (int n_followed = 1; n_followed > 0;) {
        int32_t rows[kStep];
        int count = n_followed = 0;
        for (Key& key : keys_) {
            if (key & 1) continue;
            key |= 1;
            const Links& links = links_[key_row(key)];
            std::memcpy(rows + count, links.rows, sizeof links.rows);
            count += links.count;
            if (++n_followed == kFollowedAtOnce) break;
        }
        visit(rows, count);
    }
}

void Beam::share() {
    for (size_t at = 0; at < n_wanted_; ++at) lists_.prefetch(key_row(wanted_by_[at]));
    const int count = std::min(size(), lists_.length());
    for (int at = 0; at < count; ++at) keys_[at] &= ~Key{1};
    lists_.offer(row_, keys_.data(), count);
    for (size_t at = 0; at < n_wanted_; ++at) {
        const Key key = make_key(key_distance(wanted_by_[at]), row_);
        lists_.offer(key_row(wanted_by_[at]), &key, 1);
    }
}

}  // namespace fastdc
