#include "runtime/os/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "runtime/os/thread_pool.h"

namespace tilewright {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job) {
  static const auto kCores = static_cast<std::size_t>(available_threads());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) job(i);
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min(count, kCores); ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace tilewright
