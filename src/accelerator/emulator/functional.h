// Computes what a program computes, bit for bit and in program order, and finds every fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "accelerator/emulator/assembler.h"
#include "accelerator/emulator/fault.h"
#include "accelerator/emulator/hardware.h"
#include "accelerator/emulator/int8_kernels.h"

namespace tilewright::emulator {

// Hazards are unwritten lanes, missing fences and unordered loads. No fault depends on data, so a stream that has once
// run to its end has none, and need not be watched for them again. Every other check is always made.
enum class Hazards : std::uint8_t { kChecked, kKnownAbsent };

class FunctionalEngine final : public Sink {
 public:
  // An address is an offset into `arena`, whose byte 0 is reserved. The arena must outlive its use.
  FunctionalEngine(const Hardware& hardware, std::span<std::byte> arena);
  ~FunctionalEngine() override;

  // A faulting instruction changes nothing, and nothing after it runs.
  bool consume(std::span<const Instruction> instructions) override;
  const std::optional<Fault>& fault() const;

  // Starts a new stream on a machine that remembers nothing. It keeps its buffers.
  void reset(std::span<std::byte> arena, Hazards hazards = Hazards::kChecked);

 private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

}  // namespace tilewright::emulator
