#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "interrupt.hpp"

namespace fastdc {

struct Workers {
    int count;
    const Poll& poll;

    // Calls job(item, worker) for each item below n_items, handing out `chunk` items at a time. The calling
    // thread is worker 0 and polls between its chunks. The first exception stops all workers and is rethrown.
    template <class Job>
    void for_each(int64_t n_items, int64_t chunk, Job job) const {
        const int n_workers = static_cast<int>(std::clamp<int64_t>((n_items + chunk - 1) / chunk, 1, count));
        std::atomic<int64_t> next{0};
        std::atomic<bool> failed{false};
        std::exception_ptr error;
        const auto fail = [&] {
            if (!failed.exchange(true)) error = std::current_exception();
        };
        const auto work = [&](int worker) {
            try {
                for (int64_t first; !failed && (first = next.fetch_add(chunk)) < n_items;) {
                    const int64_t last = std::min(first + chunk, n_items);
                    for (int64_t item = first; item < last; ++item) job(static_cast<int32_t>(item), worker);
                    if (worker == 0) poll();
                }
            } catch (...) {
                fail();
            }
        };

        std::vector<std::thread> threads;
        try {
            for (int worker = 1; worker < n_workers; ++worker) threads.emplace_back(work, worker);
        } catch (...) {
            fail();
        }
        work(0);
        for (std::thread& thread : threads) thread.join();
        if (error) std::rethrow_exception(error);
    }
};

}  // namespace fastdc
