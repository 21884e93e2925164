// What the timing engine finds out about a program.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "accelerator/emulator/instruction.h"

namespace tilewright::emulator {

enum class Unit : std::uint8_t { kLoad, kExecute, kStore };
inline constexpr std::array<std::string_view, 3> kUnitNames = {"load", "execute", "store"};

// What the execute unit waited for. Each wait goes whole to the cause that ended last.
enum class Stall : std::uint8_t { kTileGate, kPhase, kInput, kWeights, kBankConflict, kAccumulator, kQueue, kFence };
inline constexpr std::array<std::string_view, 8> kStallNames = {"tile_gate",     "phase",       "input", "weights",
                                                                "bank_conflict", "accumulator", "queue", "fence"};

// A named range of memory.
struct Tensor {
  std::string name;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  bool operator==(const Tensor&) const = default;
};

struct Traffic {
  std::int64_t read = 0;
  std::int64_t written = 0;
};

// An instruction keeps its unit from `start` to `free`, and its results are there at `complete`.
struct TraceEvent {
  std::int64_t index = 0;
  Funct funct = Funct::kFence;
  Unit unit = Unit::kLoad;
  std::int64_t start = 0;
  std::int64_t free = 0;
  std::int64_t complete = 0;
};

struct Statistics {
  std::int64_t cycles = 0;  // Launch included.
  std::int64_t instructions = 0;
  std::int64_t macs = 0;                                  // Inside the blocks, zeros of diagonal weights included.
  double utilisation = 0;                                 // macs / (D * D * cycles).
  std::array<std::int64_t, kUnitNames.size()> busy{};     // By Unit.
  std::array<std::int64_t, kStallNames.size()> stalls{};  // By Stall.
  Traffic bytes;
  std::vector<Traffic> tensor_bytes;      // One for each of TimingOptions::tensors.
  std::int64_t peak_scratchpad_rows = 0;  // How many different rows were written.
  std::int64_t peak_accumulator_rows = 0;
};

}  // namespace tilewright::emulator
