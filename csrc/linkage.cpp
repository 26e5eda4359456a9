// The nearest-neighbour chain, which is exact for these two linkages and takes m^2 steps.
#include "linkage.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace fastdc {

std::vector<std::array<int32_t, 2>> agglomerate(std::vector<float> affinity, std::vector<float> weights,
                                                const std::vector<int32_t>& groups, Linkage linkage,
                                                const Poll& poll) {
    const size_t m = weights.size();
    if (groups.size() != m || affinity.size() != m * m) throw std::invalid_argument("the sizes do not match");
    const auto at = [&](size_t a, size_t b) -> float& { return affinity[a * m + b]; };
    for (size_t a = 0; a < m; ++a) {
        if (!(weights[a] > 0)) throw std::invalid_argument("the weights must be positive");
        for (size_t b = 0; b < a; ++b) at(a, b) = at(b, a);  // a chain could circle if the two differed
    }

    std::vector<int32_t> nodes(m);
    std::iota(nodes.begin(), nodes.end(), 0);
    std::vector<std::array<int32_t, 2>> merges;
    std::vector<std::pair<int, float>> ranks(m, {-1, 0.f});  // the phase, then the negated affinity
    std::vector<int32_t> alive = nodes;

    // Merges `members` into one, whose place it returns.
    const auto merge_all = [&](std::vector<int32_t> members, int phase) {
        std::vector<int32_t> chain;
        while (members.size() > 1) {
            if (chain.empty()) chain.push_back(members.front());
            const int32_t a = chain.back();
            const int32_t before = chain.size() > 1 ? chain[chain.size() - 2] : -1;
            int32_t b = before >= 0 ? before : members[members[0] == a];
            float best = at(a, b);
            for (const int32_t other : members) {
                if (at(a, other) > best && other != a) best = at(a, b = other);
            }
            if (b != before) {
                chain.push_back(b);
                continue;
            }
            if (!std::isfinite(best)) throw std::invalid_argument("the affinities must be finite");
            merges.push_back({nodes[a], nodes[b]});
            // A merge never ranks before its own parts, despite rounding.
            ranks.push_back(std::max({std::pair(phase, -best), ranks[nodes[a]], ranks[nodes[b]]}));
            members.erase(std::find(members.begin(), members.end(), b));
            alive.erase(std::find(alive.begin(), alive.end(), b));
            const float wa = weights[a], wb = weights[b];
            for (const int32_t other : alive) {
                const float w = linkage == Linkage::kWard ? weights[other] : 0.f;
                const float merged = ((wa + w) * at(a, other) + (wb + w) * at(b, other) - w * best) / (wa + wb + w);
                at(a, other) = at(other, a) = merged;
            }
            weights[a] += wb;
            nodes[a] = static_cast<int32_t>(ranks.size() - 1);
            chain.resize(chain.size() - 2);
            // Rounding can bring back an item that the chain holds already. Starting afresh cures that.
            chain.erase(std::find_if(chain.begin(), chain.end(), [&](int32_t i) { return i == a || i == b; }),
                        chain.end());
            poll();
        }
        return members.front();
    };

    std::map<int32_t, std::vector<int32_t>> by_group;
    for (size_t item = 0; item < m; ++item) by_group[groups[item]].push_back(static_cast<int32_t>(item));
    std::vector<int32_t> roots;
    for (auto& [group, members] : by_group) roots.push_back(merge_all(std::move(members), 0));
    if (!roots.empty()) merge_all(roots, 1);

    std::vector<int32_t> order(ranks.size()), places(ranks.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) { return ranks[a] < ranks[b]; });
    for (size_t place = 0; place < order.size(); ++place) places[order[place]] = static_cast<int32_t>(place);
    std::vector<std::array<int32_t, 2>> sorted;
    for (size_t place = m; place < order.size(); ++place) {
        const auto [left, right] = merges[order[place] - m];
        sorted.push_back({places[left], places[right]});
    }
    return sorted;
}

}  // namespace fastdc
