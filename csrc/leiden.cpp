// The Leiden method (Traag, Waltman and van Eck, 2019): move nodes between communities, split each community
// into connected groups, shrink each group to one node, and repeat. Our splitting is greedy, not randomised.
#include "leiden.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "random.hpp"

namespace fastdc {
namespace {

using Labels = std::vector<int32_t>;

constexpr int kMaxSweeps = 32;
constexpr int kFewNodes = 16;
constexpr double kLeastGain = 1e-7;  // of a node's volume; smaller gains may be rounding, and could cycle

struct Edge {
    int32_t target;
    float weight;
};

// Self-loops go wherever their node goes, so they count in its volume but are not stored.
struct Graph {
    std::vector<int64_t> offsets{0};
    std::vector<Edge> edges;
    std::vector<double> volumes;

    struct Row {
        const Edge *first, *last;
        const Edge* begin() const { return first; }
        const Edge* end() const { return last; }
        size_t size() const { return last - first; }
    };
    Row operator[](int32_t node) const {
        return {edges.data() + offsets[node], edges.data() + offsets[node + 1]};
    }
    int32_t size() const { return static_cast<int32_t>(volumes.size()); }
};

// Numbers the labels from 0 in order of first use, and returns how many there are. All must be below `bound`.
int32_t renumber(Labels& labels, int32_t bound) {
    Labels names(bound, -1);
    int32_t count = 0;
    for (int32_t& label : labels) {
        if (names[label] < 0) names[label] = count++;
        label = names[label];
    }
    return count;
}

class Optimiser {
public:
    Optimiser(const Adjacency& adjacency, double resolution, uint64_t seed, const Poll& poll)
        : random_(seed), poll_(poll), sets_(adjacency.n_nodes) {
        read(adjacency);
        const double total = std::accumulate(base_.volumes.begin(), base_.volumes.end(), 0.0);
        penalty_ = total > 0 ? resolution / total : 0.0;
    }

    Labels iterate(Labels communities) {
        Labels node_of = count_to(base_.size());  // where each original node is in the current graph
        Graph shrunk;
        for (const Graph* graph = &base_;; graph = &shrunk) {
            const Labels order = visiting_order(graph->size());
            move_nodes(*graph, order, communities);
            Labels groups = split(*graph, order, communities);
            const int32_t n_groups = renumber(groups, graph->size());
            // If no two nodes gain by merging, the nodes themselves are the best communities on offer.
            if (n_groups == graph->size()) return node_of;

            Labels inherited(n_groups);
            for (int32_t node = 0; node < graph->size(); ++node) inherited[groups[node]] = communities[node];
            renumber(inherited, graph->size());
            communities = std::move(inherited);
            for (int32_t& node : node_of) node = groups[node];
            shrunk = shrink(*graph, groups, n_groups);
        }
    }

private:
    // A community or a group. `link` sums the edges into it from the node at hand, and is zero in between.
    struct Set {
        double volume = 0, link = 0;
    };

    void read(const Adjacency& adjacency) {
        base_.edges.resize(adjacency.offsets[adjacency.n_nodes]);
        Edge* next = base_.edges.data();
        for (int32_t node = 0; node < adjacency.n_nodes; ++node) {
            double volume = 0;
            for (int64_t at = adjacency.offsets[node]; at < adjacency.offsets[node + 1]; ++at) {
                const Edge edge{adjacency.targets[at], adjacency.weights[at]};
                if (edge.target < 0 || edge.target >= adjacency.n_nodes || !(edge.weight >= 0)) {
                    throw std::invalid_argument("an edge has an unknown node or a negative weight");
                }
                volume += edge.weight;
                if (edge.target != node && edge.weight > 0) *next++ = edge;
            }
            base_.offsets.push_back(next - base_.edges.data());
            base_.volumes.push_back(volume);
            count_work(base_[node]);
        }
    }

    // Random, but in short runs of consecutive nodes, whose edges lie together in memory.
    Labels visiting_order(int32_t size) {
        const int32_t run = std::clamp(size / 1024, 1, 64);
        Labels order;
        order.reserve(size);
        for (const int32_t block : random_.permutation((size - 1) / run + 1)) {
            const int32_t first = block * run, length = std::min(run, size - first);
            for (int32_t step = 0; step < length; ++step) order.push_back(first + step);
        }
        return order;
    }

    void move_nodes(const Graph& graph, const Labels& order, Labels& communities) {
        Labels sizes(graph.size(), 0), unused;
        std::fill_n(sets_.begin(), graph.size(), Set{});
        for (int32_t node = 0; node < graph.size(); ++node) {
            sets_[communities[node]].volume += graph.volumes[node];
            ++sizes[communities[node]];
        }
        for (int32_t label = 0; label < graph.size(); ++label) {
            if (sizes[label] == 0) unused.push_back(label);
        }

        std::vector<uint8_t> stale(graph.size(), 1);
        for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
            int32_t n_moves = 0;
            for (const int32_t node : order) {
                if (!stale[node]) continue;
                stale[node] = 0;
                const Graph::Row row = graph[node];
                const int32_t home = communities[node];
                const double volume = graph.volumes[node];
                count_work(row);
                if (sizes[home] > kFewNodes && surely_stays(row, communities, home, volume)) continue;
                const Graph::Row links = relabel(row, communities, 0);
                add_up(links);

                sets_[home].volume -= volume;
                const double staying = gain(sets_[home], volume) + kLeastGain * volume;
                const bool better_alone = staying < 0 && sizes[home] > 1;
                const int32_t fallback = better_alone ? unused.back() : home;
                const int32_t best = best_set(links, volume, fallback, better_alone ? 0.0 : staying);
                sets_[best].volume += volume;
                if (best == home) continue;

                if (sizes[best]++ == 0) unused.pop_back();
                if (--sizes[home] == 0) unused.push_back(home);
                communities[node] = best;
                for (const Edge& edge : row) stale[edge.target] |= communities[edge.target] != best;
                ++n_moves;
            }
            if (n_moves <= graph.size() / 64) break;  // later levels and iterations settle the last few
        }
    }

    // A quick test that settles most nodes: staying beats even a community at the end of all its other edges.
    bool surely_stays(const Graph::Row& row, const Labels& communities, int32_t home, double volume) const {
        constexpr double kSigns[] = {-1, 1};
        double lead = 0;
        for (const Edge& edge : row) lead += kSigns[communities[edge.target] == home] * edge.weight;
        return lead >= penalty_ * volume * (sets_[home].volume - volume);
    }

    // Each node that is still alone joins the adjacent group of its own community that gains most.
    Labels split(const Graph& graph, const Labels& order, const Labels& communities) {
        Labels groups = count_to(graph.size());
        std::vector<uint8_t> joined(graph.size(), 0);
        for (int32_t node = 0; node < graph.size(); ++node) sets_[node].volume = graph.volumes[node];
        for (const int32_t node : order) {
            if (joined[node]) continue;
            const int32_t home = communities[node];
            const Graph::Row row = graph[node];
            count_work(row);
            Edge *const first = scratch(row.size()), *last = first;
            for (const Edge& edge : row) {
                *last = {groups[edge.target], edge.weight};
                last += communities[edge.target] == home;
            }
            add_up({first, last});
            const int32_t best = best_set({first, last}, graph.volumes[node], node, 0.0);
            if (best == node) continue;
            groups[node] = best;
            sets_[best].volume += graph.volumes[node];
            joined[best] = 1;
        }
        return groups;
    }

    Graph shrink(const Graph& graph, const Labels& groups, int32_t n_groups) {
        Labels ends(n_groups, 0), members(graph.size());
        for (const int32_t group : groups) ++ends[group];
        std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0);
        for (int32_t node = 0; node < graph.size(); ++node) members[ends[groups[node]]++] = node;

        Graph shrunk;
        shrunk.edges.reserve(graph.offsets.back());
        for (int32_t group = 0, slot = 0; group < n_groups; ++group) {
            double volume = 0;
            size_t n_links = 0;
            for (; slot < ends[group]; ++slot) {
                if (slot + 16 < graph.size()) {
                    __builtin_prefetch(&graph.offsets[members[slot + 16]]);
                    __builtin_prefetch(&graph.volumes[members[slot + 16]]);
                    const Graph::Row soon = graph[members[slot + 6]];
                    __builtin_prefetch(soon.first);
                    __builtin_prefetch(soon.first + soon.size() / 2);
                    __builtin_prefetch(soon.last);
                }
                const int32_t node = members[slot];
                volume += graph.volumes[node];
                n_links += relabel(graph[node], groups, n_links).size();
                count_work(graph[node]);
            }
            // The first link to each other group takes the sum of them all, and the rest are dropped.
            Edge *const first = scratch(n_links), *last = first;
            add_up({first, first + n_links});
            sets_[group].link = 0;
            for (Edge* link = first; link != first + n_links; ++link) {
                link->weight = static_cast<float>(std::exchange(sets_[link->target].link, 0.0));
            }
            for (const Edge link : Graph::Row{first, first + n_links}) {
                *last = link;
                last += link.weight > 0;
            }
            shrunk.edges.insert(shrunk.edges.end(), first, last);
            shrunk.offsets.push_back(static_cast<int64_t>(shrunk.edges.size()));
            shrunk.volumes.push_back(volume);
        }
        return shrunk;
    }

    Edge* scratch(size_t size) {
        if (scratch_.size() < size) scratch_.resize(2 * size);
        return scratch_.data();
    }

    // Writes the edges to the scratch space from `offset` on, each leading to its target's label.
    // Short loops like these, with no address that waits on a sum, run far faster than one that does it all.
    Graph::Row relabel(const Graph::Row& row, const Labels& labels, size_t offset) {
        Edge *const first = scratch(offset + row.size()) + offset, *last = first;
        for (const Edge& edge : row) *last++ = {labels[edge.target], edge.weight};
        return {first, last};
    }

    void add_up(const Graph::Row& links) {
        for (const Edge& link : links) sets_[link.target].link += link.weight;
    }

    double gain(const Set& set, double volume) const { return set.link - penalty_ * volume * set.volume; }

    // The linked set that gains most, if it beats `best_gain`, else `best`. Clears the sums.
    int32_t best_set(const Graph::Row& links, double volume, int32_t best, double best_gain) {
        for (const Edge& link : links) {
            const int32_t set = link.target;
            const double joining = gain(sets_[set], volume);
            sets_[set].link = 0;
            best ^= (best ^ set) & -static_cast<int32_t>(joining > best_gain);
            best_gain = std::max(best_gain, joining);
        }
        return best;
    }

    void count_work(const Graph::Row& row) {
        if ((work_ += 1 + row.size()) < (1 << 20)) return;
        work_ = 0;
        poll_();
    }

    Random random_;
    const Poll& poll_;
    Graph base_;
    double penalty_;  // resolution / total volume
    std::vector<Set> sets_;
    std::vector<Edge> scratch_;
    size_t work_ = 0;
};

}  // namespace

std::vector<int32_t> leiden(const Adjacency& adjacency, std::vector<int32_t> labels, double resolution,
                            int n_iterations, uint64_t seed, const Poll& poll) {
    const int32_t n = adjacency.n_nodes;
    if (adjacency.offsets[0] != 0 || !std::is_sorted(adjacency.offsets, adjacency.offsets + n + 1)) {
        throw std::invalid_argument("the row offsets must rise from 0");
    }
    if (labels.size() != static_cast<size_t>(n) ||
        std::any_of(labels.begin(), labels.end(), [n](int32_t label) { return label < 0 || label >= n; })) {
        throw std::invalid_argument("each node needs one label, from 0 to the number of nodes - 1");
    }
    if (n == 0) return labels;
    Optimiser optimiser(adjacency, resolution, seed, poll);
    for (int iteration = 0; iteration < n_iterations; ++iteration)
        labels = optimiser.iterate(std::move(labels));
    return labels;
}

}  // namespace fastdc
