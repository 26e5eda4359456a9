// Runs the C++ code on seeded random inputs and checks properties of the results. See tests/native/sanitize.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <stdexcept>

#include "hungarian.hpp"
#include "knn.hpp"
#include "leiden.hpp"
#include "linkage.hpp"

using namespace fastdc;

#define CHECK(condition) \
    if (!(condition)) throw std::logic_error("line " + std::to_string(__LINE__) + ": " #condition)

namespace {

const Poll kNoPoll = [] {};

float uniform(Random& random) { return random.below(1 << 20) / float{1 << 20}; }

// Affinities with many ties must still give a tree in which every node is merged once, after it is made.
void check_linkage(Random& random) {
    const int m = random.below(12);
    std::vector<float> affinity(m * m), weights(m);
    std::vector<int32_t> groups(m);
    for (float& value : affinity) value = -static_cast<float>(random.below(4));
    for (int item = 0; item < m; ++item) weights[item] = 1 + random.below(3), groups[item] = random.below(3);
    const auto linkage = random.below(2) ? Linkage::kWard : Linkage::kAverage;
    std::set<int32_t> merged;
    int32_t node = m;
    for (const auto& [left, right] : agglomerate(affinity, weights, groups, linkage, kNoPoll)) {
        CHECK(std::max(left, right) < node++);
        merged.insert({left, right});
    }
    CHECK(static_cast<int>(merged.size()) == 2 * std::max(m - 1, 0));
}

void check_hungarian(Random& random) {
    const int n_rows = random.below(7), n_columns = random.below(7), n_values = 1 + random.below(20);
    std::vector<double> cost(n_rows * n_columns);
    for (double& value : cost) value = random.below(n_values) - 5;
    const auto total = [&](const auto& columns) {
        double sum = 0;
        for (int row = 0; row < n_rows; ++row) {
            if (columns[row] >= 0 && columns[row] < n_columns) sum += cost[row * n_columns + columns[row]];
        }
        return sum;
    };
    std::vector<int32_t> order = count_to(std::max(n_rows, n_columns));
    double least = total(order);
    while (std::next_permutation(order.begin(), order.end())) least = std::min(least, total(order));

    const std::vector<int64_t> columns = hungarian(cost.data(), n_rows, n_columns, kNoPoll);
    std::set<int64_t> used(columns.begin(), columns.end());
    used.erase(-1);
    CHECK(static_cast<int>(used.size()) == std::min(n_rows, n_columns));
    CHECK(total(columns) == least);
}

void check_leiden(Random& random) {
    const int32_t n = 1 + random.below(random.below(8) ? 60 : 3000);
    std::vector<std::map<int32_t, float>> rows(n);
    for (int edge = random.below(5 * n); edge > 0; --edge) {
        const int32_t a = random.below(n), b = (a + random.below(random.below(4) ? 8 : n)) % n;
        rows[a][b] = rows[b][a] = random.below(10) ? std::pow(uniform(random), 4.0f) : 0;
    }
    std::vector<int64_t> offsets{0};
    std::vector<int32_t> targets, initial(n);
    std::vector<float> weights;
    for (const auto& row : rows) {
        for (const auto& [target, weight] : row) targets.push_back(target), weights.push_back(weight);
        offsets.push_back(static_cast<int64_t>(targets.size()));
    }
    const int32_t n_initial = 1 + random.below(n);
    for (int32_t& label : initial) label = random.below(n_initial);

    const double resolution = random.below(8) / 2.0;
    const auto quality = [&](const std::vector<int32_t>& labels) {
        std::vector<double> volumes(n, 0);
        double inside = 0, total = 1e-300;
        for (int32_t node = 0; node < n; ++node) {
            for (const auto& [target, weight] : rows[node]) {
                volumes[labels[node]] += weight, total += weight;
                if (labels[target] == labels[node]) inside += weight;
            }
        }
        for (const double volume : volumes) inside -= resolution * volume * volume / total;
        return inside / total;
    };
    const Adjacency adjacency{n, offsets.data(), targets.data(), weights.data()};
    const std::vector<int32_t> labels = leiden(adjacency, initial, resolution, 2, random.next(), kNoPoll);
    CHECK(*std::min_element(labels.begin(), labels.end()) == 0 &&
          *std::max_element(labels.begin(), labels.end()) < n);
    CHECK(quality(labels) >= quality(initial) - 1e-6);
}

// Groups of rows in a random subspace, some with copies, tight groups or a far outlier.
std::vector<float> random_rows(Random& random, int32_t n, size_t width) {
    const int n_groups = 1 + random.below(20), rank = 1 + random.below(24);
    const float gap = random.below(4) ? 2 : 1000;
    const bool has_copies = random.below(3) == 0;
    std::vector<float> centres(n_groups * width), axes(rank * width), values(n * width);
    for (float& value : centres) value = gap * uniform(random);
    for (float& value : axes) value = uniform(random) - 0.5f;
    for (int32_t row = 0; row < n; ++row) {
        float* out = &values[row * width];
        std::copy_n(&centres[random.below(n_groups) * width], width, out);
        for (int axis = 0; axis < rank && !(has_copies && row % 4 == 0); ++axis) {
            const float score = uniform(random);
            for (size_t column = 0; column < width; ++column)
                out[column] += score * axes[axis * width + column];
        }
    }
    if (random.below(3) == 0) values[random.below(n) * width] = 1e9;
    return values;
}

void check_neighbors(Random& random) {
    const int32_t n = 2 + random.below(std::vector{10, 300, 3000, 12000}[random.below(4)]);
    const size_t width = 1 + random.below(n < 1000 ? 200 : 40);
    const int k = 1 + random.below(std::min(n - 1, n < 300 ? 120 : 12));
    const std::vector<float> values = random_rows(random, n, width);
    const Matrix matrix{values.data(), n, width};

    std::vector<float> leading;  // dropping columns is an orthogonal projection
    const size_t kept = width - random.below(static_cast<int32_t>(width));
    for (int32_t row = 0; row < n; ++row) leading.insert(leading.end(), matrix[row], matrix[row] + kept);
    const auto projection = random.below(2) ? std::optional(Matrix{leading.data(), n, kept}) : std::nullopt;

    const KnnSettings settings{k, random.below(4) ? 0.985 : 1.0, 8, 128, random.next()};
    const auto search = [&](const Simd& simd, int n_threads, const Poll& poll) {
        std::pair result{std::vector<int64_t>(n * k), std::vector<float>(n * k)};
        approximate_neighbors(matrix, projection, settings, simd, {n_threads, poll}, result.first.data(),
                              result.second.data());
        return result;
    };
    const std::vector<Simd> paths = supported_simd();
    int n_polls = 0;
    const auto expected = search(paths[0], 1, [&] { ++n_polls; });
    for (const Simd& simd : paths) CHECK(search(simd, 2 + random.below(3), kNoPoll) == expected);

    const auto& [indices, distances] = expected;
    for (int32_t row = 0; row < n; ++row) {
        const std::set<int64_t> others(&indices[row * k], &indices[row * k] + k);
        CHECK(static_cast<int>(others.size()) == k && !others.count(row));
        CHECK(*others.begin() >= 0 && *others.rbegin() < n);
        CHECK(std::is_sorted(&distances[row * k], &distances[row * k] + k));
        const float* other = matrix[static_cast<int32_t>(indices[row * k])];
        double square = 0;
        for (size_t column = 0; column < width; ++column)
            square += std::pow(matrix[row][column] - other[column], 2);
        CHECK(std::abs(distances[row * k] - std::sqrt(square)) <= 1e-5 * std::sqrt(square));
    }

    // A stop at any poll must join the threads and free everything.
    struct Stop {};
    try {
        int polls_left = random.below(n_polls / 3 + 1);
        CHECK(search(paths[0], 3,
                     [&] {
                         if (polls_left-- == 0) throw Stop();
                     }) == expected &&
              polls_left >= 0);
    } catch (const Stop&) {
    }
}

}  // namespace

int main(int n_arguments, char** arguments) {
    const int n_seeds = n_arguments > 1 ? std::atoi(arguments[1]) : 8;
    for (int seed = 0; seed < n_seeds; ++seed) {
        try {
            Random random(seed);
            for (int repeat = 0; repeat < 20; ++repeat) {
                check_hungarian(random), check_leiden(random), check_linkage(random);
            }
            check_neighbors(random);
        } catch (const std::exception& error) {
            std::printf("seed %d failed: %s\n", seed, error.what());
            return 1;
        }
    }
    std::printf("%d seeds passed on:", n_seeds);
    for (const Simd& simd : supported_simd()) std::printf(" %s", simd.name);
    std::printf("\n");
}
