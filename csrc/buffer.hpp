#pragma once

#include <cstddef>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace fastdc {

// An uninitialised array that starts on a cache line. A large one asks for huge pages, since it is read at
// random.
template <class T>
class Buffer {
public:
    explicit Buffer(size_t size)
        : data_(nullptr, Free{std::align_val_t{size * sizeof(T) < kHugePage ? 64 : kHugePage}}) {
        data_.reset(static_cast<T*>(::operator new(size * sizeof(T), data_.get_deleter().alignment)));
#ifdef __linux__
        if (size * sizeof(T) >= kHugePage) madvise(data_.get(), size * sizeof(T), MADV_HUGEPAGE);
#endif
    }

    T* data() const { return data_.get(); }
    T& operator[](size_t at) const { return data_.get()[at]; }

private:
    static constexpr size_t kHugePage = 2 << 20;

    struct Free {
        std::align_val_t alignment;
        void operator()(T* data) const { ::operator delete(data, alignment); }
    };
    std::unique_ptr<T, Free> data_;
};

}  // namespace fastdc
