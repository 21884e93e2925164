// Spreads slow, uneven jobs, such as compiling, over the cores. Its threads are gone when it returns.
#pragma once

#include <cstddef>
#include <functional>

namespace tilewright {

// Starts the jobs 0 to `count - 1` in order. Once one has thrown no more are started, and this rethrows the
// exception of the lowest job that threw, so that the error does not depend on timing.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job);

}  // namespace tilewright
