#pragma once

#include <functional>

namespace fastdc {

// Long loops call this every few milliseconds, on the caller's thread. It throws to stop them.
using Poll = std::function<void()>;

}  // namespace fastdc
