// Runs a model's regions on one device. Each region's constants are copied there once, and all regions share one block
// of working memory.
#pragma once

#include <map>
#include <utility>

#include "accelerator/driver/device.h"

namespace tilewright {

// A tensor that crosses a region's edge.
struct Crossing {
  std::span<std::byte> bytes;
  std::uint64_t address = 0;  // As the streams have it.
};

struct RegionCall {
  emulator::Hardware hardware;
  // These two lie in the model's weights, so their places tell the regions apart.
  std::span<const std::byte> streams;  // Each after its length in 8 bytes.
  std::span<const std::byte> constants;
  std::uint64_t memory_bytes = 0;  // From address 0, where the constants are.

  std::int64_t chunks = 1;
  std::vector<Crossing> fixed_inputs;
  std::vector<Crossing> chunked_inputs;  // This and the next hold equal parts, one for each chunk.
  std::vector<Crossing> results;
};

class RegionRunner {
 public:
  RegionRunner(const tilewright_driver& driver, const emulator::Hardware& hardware, DeviceObserver& observer)
      : device_(driver, hardware, observer) {}

  // After it has thrown, the device is in no known state, and only the destructor may follow.
  void run(const RegionCall& call);

 private:
  const DeviceProgram& load(const RegionCall& call);

  OpenDevice device_;
  std::map<std::pair<const std::byte*, const std::byte*>, DeviceProgram> programs_;
  std::uint64_t program_count_ = 0;
  std::uint64_t working_block_ = 0;
  std::uint64_t working_bytes_ = 0;
};

}  // namespace tilewright
