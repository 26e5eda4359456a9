// fastdc._core: checks shapes, releases the GIL and hands NumPy buffers to the C++ code.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>

#include "hungarian.hpp"
#include "knn.hpp"
#include "leiden.hpp"
#include "linkage.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

// Runs job(poll) without the GIL. Polling raises KeyboardInterrupt after a Ctrl-C.
template <class Job>
auto interruptible(Job job) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::milliseconds kPeriod(100);  // taking the GIL can mean a 5 ms wait
    const fastdc::Poll poll = [kPeriod, due = Clock::now() + kPeriod]() mutable {
        if (Clock::now() < due) return;
        py::gil_scoped_acquire gil;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        due = Clock::now() + kPeriod;
    };
    py::gil_scoped_release released;
    return job(poll);
}

template <class T>
Array<T> to_array(const std::vector<T>& values) {
    return Array<T>(static_cast<py::ssize_t>(values.size()), values.data());
}

Array<int64_t> hungarian(const Array<double>& cost) {
    require(cost.ndim() == 2, "the costs must be a matrix");
    return to_array(interruptible([&](const fastdc::Poll& poll) {
        return fastdc::hungarian(cost.data(), cost.shape(0), cost.shape(1), poll);
    }));
}

Array<int32_t> leiden(const Array<int64_t>& offsets, const Array<int32_t>& targets,
                      const Array<float>& weights, const Array<int32_t>& initial, double resolution,
                      int n_iterations, uint64_t seed) {
    const py::ssize_t n = initial.size();
    require(n <= INT32_MAX && offsets.size() == n + 1,
            "there must be one row offset more than there are nodes");
    require(offsets.data()[n] <= std::min(targets.size(), weights.size()),
            "the row offsets pass the last edge");
    const fastdc::Adjacency adjacency{static_cast<int32_t>(n), offsets.data(), targets.data(),
                                      weights.data()};
    return to_array(interruptible([&](const fastdc::Poll& poll) {
        return fastdc::leiden(adjacency, {initial.data(), initial.data() + n}, resolution, n_iterations, seed,
                              poll);
    }));
}

template <class T>
std::vector<T> to_vector(const Array<T>& values) {
    return {values.data(), values.data() + values.size()};
}

Array<int32_t> agglomerate(const Array<float>& affinity, const Array<float>& weights,
                           const Array<int32_t>& groups, bool ward) {
    const auto merges = interruptible([&](const fastdc::Poll& poll) {
        return fastdc::agglomerate(to_vector(affinity), to_vector(weights), to_vector(groups),
                                   ward ? fastdc::Linkage::kWard : fastdc::Linkage::kAverage, poll);
    });
    Array<int32_t> children({static_cast<py::ssize_t>(merges.size()), py::ssize_t{2}});
    int32_t* next = children.mutable_data();
    for (const auto& merge : merges) next = std::copy(merge.begin(), merge.end(), next);
    return children;
}

std::vector<std::string> simd_paths() {
    std::vector<std::string> names;
    for (const fastdc::Simd& simd : fastdc::supported_simd()) names.emplace_back(simd.name);
    return names;
}

fastdc::Matrix to_matrix(const Array<float>& rows) {
    require(rows.ndim() == 2 && rows.shape(0) <= INT32_MAX && rows.shape(1) > 0,
            "need a matrix of under 2^31 rows");
    return {rows.data(), static_cast<int32_t>(rows.shape(0)), static_cast<size_t>(rows.shape(1))};
}

py::tuple approximate_neighbors(const Array<float>& rows, const std::optional<Array<float>>& projection,
                                int k, double recall, int min_width, int max_width, uint64_t seed,
                                int n_threads, size_t simd_path) {
    const fastdc::Matrix matrix = to_matrix(rows);
    const auto guide = projection ? std::optional(to_matrix(*projection)) : std::nullopt;
    require(!guide || guide->n_rows == matrix.n_rows, "the projection must have the same rows");
    require(k > 0 && k < rows.shape(0), "k must be from 1 to the number of rows - 1");
    require(n_threads > 0, "need at least one thread");
    const fastdc::Simd simd = fastdc::supported_simd().at(simd_path);
    Array<int64_t> indices({matrix.n_rows, k});
    Array<float> distances({matrix.n_rows, k});
    interruptible([&](const fastdc::Poll& poll) {
        fastdc::approximate_neighbors(matrix, guide, {k, recall, min_width, max_width, seed}, simd,
                                      {n_threads, poll}, indices.mutable_data(), distances.mutable_data());
    });
    return py::make_tuple(indices, distances);
}

}  // namespace

PYBIND11_MODULE(_core, module) {
    module.def("hungarian", &hungarian, "cost"_a);
    module.def("leiden", &leiden, "offsets"_a, "targets"_a, "weights"_a, "initial"_a, "resolution"_a,
               "n_iterations"_a, "seed"_a);
    module.def("agglomerate", &agglomerate, "affinity"_a, "weights"_a, "groups"_a, "ward"_a);
    module.def("simd_paths", &simd_paths);
    module.def("approximate_neighbors", &approximate_neighbors, "rows"_a, "projection"_a, "k"_a, "recall"_a,
               "min_width"_a, "max_width"_a, "seed"_a, "n_threads"_a, "simd_path"_a = 0);
}
