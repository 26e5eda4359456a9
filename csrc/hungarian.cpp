// The Hungarian method as successive shortest paths: O(rows² × columns) at worst.
#include "hungarian.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace fastdc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kFree = -1;

// Needs n_rows <= n_columns. Returns each column's row.
std::vector<int64_t> match_every_row(const double* cost, int64_t n_rows, int64_t n_columns,
                                     const Poll& poll) {
    // A matched row's own column is always its cheapest after prices, so rows need no prices of their own.
    std::vector<double> price(n_columns, 0.0), distance(n_columns);
    std::vector<int64_t> owner(n_columns, kFree), previous(n_columns), order(n_columns);
    int64_t work = 0;

    for (int64_t start = 0; start < n_rows; ++start) {
        std::fill(distance.begin(), distance.end(), kInfinity);
        for (int64_t column = 0; column < n_columns; ++column) order[column] = column;

        // Dijkstra's search for a free column. The first n_settled entries of `order` are final.
        int64_t n_settled = 0, row = start, column = kFree;
        double offset = 0.0;
        while (true) {
            const double* costs = cost + row * n_columns;
            int64_t nearest = n_settled;
            double least = kInfinity;
            for (int64_t slot = n_settled; slot < n_columns; ++slot) {
                const int64_t other = order[slot];
                const double through_row = offset + costs[other] - price[other];
                if (through_row < distance[other]) {
                    distance[other] = through_row;
                    previous[other] = column;
                }
                // Count tables are full of ties, and a free column ends the search at once.
                if (distance[other] <= least && (distance[other] < least || owner[other] == kFree)) {
                    least = distance[other];
                    nearest = slot;
                }
            }
            if (!std::isfinite(least)) throw std::overflow_error("the costs are too large to add up");
            if ((work += n_columns) > (1 << 20)) {
                work = 0;
                poll();
            }
            column = order[nearest];
            std::swap(order[nearest], order[n_settled++]);
            if (owner[column] == kFree) break;
            row = owner[column];
            offset = least - (cost[row * n_columns + column] - price[column]);
        }

        for (int64_t slot = 0; slot < n_settled; ++slot) {
            price[order[slot]] += distance[order[slot]] - distance[column];
        }
        for (; previous[column] != kFree; column = previous[column]) owner[column] = owner[previous[column]];
        owner[column] = start;
    }
    return owner;
}

}  // namespace

std::vector<int64_t> hungarian(const double* cost, int64_t n_rows, int64_t n_columns, const Poll& poll) {
    if (!std::all_of(cost, cost + n_rows * n_columns, [](double value) { return std::isfinite(value); })) {
        throw std::invalid_argument("the costs must be finite");
    }
    if (n_rows > n_columns) {
        std::vector<double> transposed(n_rows * n_columns);
        for (int64_t row = 0; row < n_rows; ++row) {
            for (int64_t column = 0; column < n_columns; ++column) {
                transposed[column * n_rows + row] = cost[row * n_columns + column];
            }
        }
        return match_every_row(transposed.data(), n_columns, n_rows, poll);
    }
    const std::vector<int64_t> owner = match_every_row(cost, n_rows, n_columns, poll);
    std::vector<int64_t> columns(n_rows);
    for (int64_t column = 0; column < n_columns; ++column) {
        if (owner[column] != kFree) columns[owner[column]] = column;
    }
    return columns;
}

}  // namespace fastdc
