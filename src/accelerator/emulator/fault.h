// What an illegal program gives. The engines return faults and throw nothing but std::bad_alloc.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilewright::emulator {

enum class FaultKind : std::uint8_t {
  kUnknownFunct,
  kUnknownMode,
  kOutOfRange,
  kOversizedBlock,
  kUnwrittenLane,
  kUnsetConfiguration,
  kUnpairedPreload,  // A COMPUTE without a PRELOAD, or two PRELOADs for one.
  kNoWeights,
  kMissingFence,
  kNoExtensions,
  kUnorderedLoads,
  kPoolAcrossBanks,
};

struct Fault {
  std::int64_t index = 0;  // Of the instruction in its stream, from 0.
  FaultKind kind = FaultKind::kUnknownFunct;
  std::string detail;
};

std::string_view to_text(FaultKind kind);

// Reads "instruction 12: oversized block: 17 rows, but at most 16 fit".
std::string to_text(const Fault& fault);

}  // namespace tilewright::emulator
