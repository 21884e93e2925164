#include "runtime/core/spare_blocks.h"

#include <cstdlib>
#include <span>
#include <utility>

#include "runtime/os/system.h"

namespace tilewright {
namespace {

constexpr std::size_t kFewestBytes = std::size_t{16} << 10;

bool is_worth_keeping(std::size_t bytes) { return bytes >= kFewestBytes && bytes <= SpareBlocks::kMostBytes; }

}  // namespace

// The lock stays taken, so a result that is released later in the process's exit goes straight to free.
SpareBlocks::~SpareBlocks() {
  if (try_lock()) free_all();
}

void* SpareBlocks::take(std::size_t bytes) {
  if (!is_worth_keeping(bytes) || !try_lock()) return std::malloc(bytes);
  void* block = remove_fitting(bytes);
  // The shapes have changed. Starting afresh keeps the spares within what the caller has held at one time.
  if (block == nullptr) free_all();
  unlock();
  // With room to grow, as a decoder's cache does in every run.
  return block != nullptr ? block : std::malloc(bytes + bytes / 8);
}

void SpareBlocks::give_back(void* block) {
  const std::size_t size = allocated_bytes(block);
  if (is_worth_keeping(size) && try_lock()) {
    if (count_ < blocks_.size() && bytes_ + size <= kMostBytes) {
      blocks_[count_++] = std::exchange(block, nullptr);
      bytes_ += size;
    }
    unlock();
  }
  std::free(block);
}

// The smallest that is large enough, unless half of it would be wasted.
void* SpareBlocks::remove_fitting(std::size_t bytes) {
  void** best = nullptr;
  std::size_t best_size = 2 * bytes;
  for (void*& block : std::span(blocks_).first(count_)) {
    const std::size_t size = allocated_bytes(block);
    if (size < bytes || size >= best_size) continue;
    best = &block;
    best_size = size;
  }
  if (best == nullptr) return nullptr;
  bytes_ -= best_size;
  return std::exchange(*best, blocks_[--count_]);
}

void SpareBlocks::free_all() {
  while (count_ > 0) std::free(blocks_[--count_]);
  bytes_ = 0;
}

}  // namespace tilewright
