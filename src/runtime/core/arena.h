// Memory for tensors: an arena for those whose sizes are known before a run, and a heap for the rest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/os/memory.h"

namespace tilewright {

// Positions of instructions. Both ends are included.
struct Lifetime {
  std::uint32_t first = 0;
  std::uint32_t last = 0;
};

struct ArenaRequest {
  std::int64_t bytes = 0;
  Lifetime lifetime;
};

struct ArenaLayout {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

// Gives each request whole cache lines, at least one, that no other uses during its lifetime. It prefers the memory
// that was freed last, which is likely to be in the cache still. Requests come in order of their first use.
ArenaLayout lay_out_arena(std::span<const ArenaRequest> requests);

// Reference-counted blocks that are kept for the next run, so that a run like the last one asks the system for nothing.
class Heap {
 public:
  struct Block {
    Pages pages;
    int holders = 0;
    bool used_in_this_run = false;
  };

  // It has one holder, and is never empty.
  Block* take(std::int64_t bytes);
  void drop(Block* block);
  // Drops every block, and gives back to the system those that the run did not use.
  void end_run();

 private:
  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<Block*> spare_;  // The one dropped last comes last.
};

}  // namespace tilewright
