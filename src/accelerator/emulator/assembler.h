// Writes instructions into a sink in small batches, so that a program of any length can be timed without storing it:
//
//   TimingEngine engine(hardware, {.cycle_limit = 2 * best});
//   Assembler out(engine);
//   for (each tile, while !out.stopped()) { out.tile(); out.load(...); ... }
//   out.flush();
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "accelerator/emulator/instruction.h"

namespace tilewright::emulator {

class Sink {
 public:
  virtual ~Sink() = default;

  // Takes the next instructions of a stream. False once it wants no more: after a fault, or past a limit.
  virtual bool consume(std::span<const Instruction> instructions) = 0;
};

class Recorder final : public Sink {
 public:
  bool consume(std::span<const Instruction> more) override {
    instructions.insert(instructions.end(), more.begin(), more.end());
    return true;
  }

  std::vector<Instruction> instructions;
};

class Assembler {
 public:
  explicit Assembler(Sink& sink) : sink_(sink) {}

  void configure(const ExecuteConfig& config) { emit(encode(config)); }
  void configure(const LoadConfig& config) { emit(encode(config)); }
  void configure(const StoreConfig& config) { emit(encode(config)); }
  void configure(const NormaliserConfig& config) { emit(encode(config)); }

  void load(int channel, std::uint64_t address, Block to) { emit({mvin_funct(channel), address, to.encode()}); }
  void load_zeros(int channel, Block to) { load(channel, 0, to); }
  void store(std::uint64_t address, Block from) { emit({Funct::kMvout, address, from.encode()}); }
  void store_to_scratchpad(std::int64_t row, Block from) {
    emit({Funct::kMvoutSpad, kSpadAddress.with(row) | kSpadStride.with(1), from.encode()});
  }

  // PRELOAD and COMPUTE_NEW: sums = a x weights, or += for `sums.adding()`.
  void multiply(Block a, Block weights, Block sums) {
    emit({Funct::kPreload, weights.encode(), sums.encode()});
    emit({Funct::kComputeNew, a.encode(), Block{}.encode()});
  }
  // PRELOAD and COMPUTE_KEEP: the same with the weights that the array holds.
  void multiply_again(Block a, Block sums) {
    emit({Funct::kPreload, Block{}.encode(), sums.encode()});
    emit({Funct::kComputeKeep, a.encode(), Block{}.encode()});
  }

  void tile(bool phased = false) { emit({Funct::kTile, phased ? 1U : 0U, 0}); }
  void fence() { emit({Funct::kFence, 0, 0}); }

  // The extensions, which copy their tables at once. Address 0 turns one off.
  void column_scales(std::uint64_t address, std::uint64_t count) { emit({Funct::kScales, address, count}); }
  void lookup_table(std::uint64_t address) { emit({Funct::kLut, address, 0}); }

  void emit(const Instruction& instruction) {
    batch_[waiting_++] = instruction;
    if (waiting_ == batch_.size()) flush();
  }

  // Must follow the last instruction.
  void flush() {
    stopped_ = stopped_ || !sink_.consume({batch_.data(), waiting_});
    waiting_ = 0;
  }

  // The sink wants no more, and what is still emitted is dropped.
  bool stopped() const { return stopped_; }

 private:
  Sink& sink_;
  std::array<Instruction, 256> batch_;
  std::size_t waiting_ = 0;
  bool stopped_ = false;
};

}  // namespace tilewright::emulator
