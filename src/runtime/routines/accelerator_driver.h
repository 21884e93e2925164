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

// Loops make each half of an operand change by the same amount as last time, so only the exceptions are stored. An
// instruction then takes about 2 bytes instead of 17.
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

}  // namespace tilewright
