// The compact form in which a built library stores instructions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "accelerator/emulator/assembler.h"

namespace tilewright {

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

}  // namespace tilewright
