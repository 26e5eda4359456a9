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
        : random_(seed), poll_(poll), sets_(adjacency.n_nodes), touched_(adjacency.n_nodes + size_t{1}) {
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
                int32_t n_touched = 0;
                for (const Edge& edge : row) add_link(communities[edge.target], edge.weight, n_touched);
                count_work(row);

                sets_[home].volume -= volume;
                const double staying = gain(sets_[home], volume) + kLeastGain * volume;
                const bool better_alone = staying < 0 && sizes[home] > 1;
                const int32_t fallback = better_alone ? unused.back() : home;
                const int32_t best = best_set(n_touched, volume, fallback, better_alone ? 0.0 : staying);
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

    // Each node that is still alone joins the adjacent group of its own community that gains most.
    Labels split(const Graph& graph, const Labels& order, const Labels& communities) {
        Labels groups = count_to(graph.size());
        std::vector<uint8_t> joined(graph.size(), 0);
        for (int32_t node = 0; node < graph.size(); ++node) sets_[node].volume = graph.volumes[node];
        for (const int32_t node : order) {
            if (joined[node]) continue;
            const int32_t home = communities[node];
            int32_t n_touched = 0;
            for (const Edge& edge : graph[node]) {
                if (communities[edge.target] == home) add_link(groups[edge.target], edge.weight, n_touched);
            }
            count_work(graph[node]);
            const int32_t best = best_set(n_touched, graph.volumes[node], node, 0.0);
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
            int32_t n_touched = 0;
            for (; slot < ends[group]; ++slot) {
                if (slot + 4 < graph.size()) __builtin_prefetch(graph[members[slot + 4]].first);
                const int32_t node = members[slot];
                volume += graph.volumes[node];
                for (const Edge& edge : graph[node]) add_link(groups[edge.target], edge.weight, n_touched);
                count_work(graph[node]);
            }
            for (int32_t at = 0; at < n_touched; ++at) {
                const int32_t other = touched_[at];
                const double weight = std::exchange(sets_[other].link, 0.0);
                if (other != group) shrunk.edges.push_back({other, static_cast<float>(weight)});
            }
            shrunk.offsets.push_back(static_cast<int64_t>(shrunk.edges.size()));
            shrunk.volumes.push_back(volume);
        }
        return shrunk;
    }

    // Without a branch: whether a set is new cannot be predicted.
    void add_link(int32_t set, double weight, int32_t& n_touched) {
        touched_[n_touched] = set;
        n_touched += !(sets_[set].link > 0);
        sets_[set].link += weight;
    }

    double gain(const Set& set, double volume) const { return set.link - penalty_ * volume * set.volume; }

    // The touched set that gains most, if it beats `best_gain`, else `best`. Clears the links.
    int32_t best_set(int32_t n_touched, double volume, int32_t best, double best_gain) {
        for (int32_t at = 0; at < n_touched; ++at) {
            const int32_t set = touched_[at];
            const double joining = gain(sets_[set], volume);
            sets_[set].link = 0;
            best ^= (best ^ set) & -static_cast<int32_t>(joining > best_gain);
            best_gain = std::max(best_gain, joining);
        }
        return best;
    }

    void count_work(const Graph::Row& row) {
        if ((work_ += 1 + (row.last - row.first)) < (1 << 20)) return;
        work_ = 0;
        poll_();
    }

    Random random_;
    const Poll& poll_;
    Graph base_;
    double penalty_;  // resolution / total volume
    std::vector<Set> sets_;
    Labels touched_;
    int64_t work_ = 0;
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
