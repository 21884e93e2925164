// How a built library reaches its accelerator, and the compact form in which it stores instructions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "accelerator/emulator/assembler.h"
#include "accelerator/emulator/hardware.h"
#include "runtime/core/routine.h"

namespace tilewright {

// All that real hardware would have to provide. The emulator is the only driver so far.
class AcceleratorDriver {
 public:
  virtual ~AcceleratorDriver() = default;

  // Runs one packed stream to its end. Throws RunError if the accelerator faults.
  virtual void launch(std::span<const std::byte> stream) = 0;
};

// The streams' addresses are offsets into `memory`, which the host reads and writes between launches.
std::unique_ptr<AcceleratorDriver> open_driver(const emulator::Hardware& hardware, std::span<std::byte> memory);

// Delta-of-delta encoding. In a loop, each 32-bit half of an operand mostly changes by the same step as last time, so
// only new steps are stored. An instruction then takes about 2 bytes instead of 17.
class StreamPacker final : public emulator::Sink {
 public:
  // For one funct.
  struct History {
    std::array<std::uint32_t, 4> halves{};
    std::array<std::uint32_t, 4> steps{};
  };
  using Histories = std::array<History, 16>;

  bool consume(std::span<const emulator::Instruction> instructions) override;

  std::vector<std::byte> bytes;

 private:
  Histories histories_;
};

// Stops early if the sink does.
void unpack_stream(std::span<const std::byte> stream, emulator::Sink& sink);

namespace routines {

// The routine that runs one region of a model on the accelerator. In the notation of runtime/routines/routines.h:
// packed streams, tensors to put in its memory; the count of the hardware's words, those words, the memory's bytes,
// the count of chunked tensors, each tensor's address, each result's address and elements -> the results, the memory
//
// The chunked tensors come first, and their first axis counts the chunks. The streams run once for each chunk, or just
// once if no tensor is chunked. The other tensors, such as weights, are copied once, so the streams must not write to
// them. A result has the shape [chunks, elements].
void accelerate(const RoutineCall& call);

}  // namespace routines
}  // namespace tilewright
