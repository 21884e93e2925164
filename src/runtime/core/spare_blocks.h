// Memory for results. malloc returns a run's many outputs to the system when they are freed together, and the next run
// then spends longer on their page faults than on writing them. So released blocks are kept for that run.
//
// Every block is malloc's own. The Python package relies on that to free a result after its library is unloaded.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace tilewright {

// For any number of threads. None ever waits for another, which also makes it safe after a fork.
class SpareBlocks {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{256} << 20;

  SpareBlocks() = default;
  SpareBlocks(const SpareBlocks&) = delete;
  SpareBlocks& operator=(const SpareBlocks&) = delete;
  ~SpareBlocks();

  // As malloc and free.
  void* take(std::size_t bytes);
  void give_back(void* block);

  std::size_t bytes() const { return bytes_; }

 private:
  bool try_lock() { return !is_locked_.test_and_set(std::memory_order_acquire); }
  void unlock() { is_locked_.clear(std::memory_order_release); }
  void* remove_fitting(std::size_t bytes);
  void free_all();

  std::atomic_flag is_locked_;
  std::array<void*, 256> blocks_{};
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace tilewright
