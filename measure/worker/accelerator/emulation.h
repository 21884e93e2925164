// The part of a request that describes an accelerator's layer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilewright {

// What all candidates of one layer share. Their images are packed streams, and the probes' offsets are addresses.
struct Emulation {
  std::vector<std::int64_t> hardware;  // As from `to_words`. Empty for a CPU.
  std::int64_t memory_bytes = 0;
  std::vector<std::byte> tables;  // What memory starts with. The rest is random.
  std::uint64_t seed = 0;
  bool is_on_device = false;  // The worker's driver runs and times the candidate. Otherwise the emulator checks it.
};

// The same bytes in the tuner and in any worker. Floats are small whole numbers, so that sums are exact in any order.
std::vector<std::byte> initial_memory(const Emulation& emulation);

}  // namespace tilewright
