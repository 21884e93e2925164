#include "accelerator/emulator/fault.h"

#include <array>

#include "accelerator/emulator/words.h"

namespace tilewright::emulator {

std::string_view to_text(FaultKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>({"unknown funct", "unknown mode", "address out of range",
                                                           "oversized block", "unwritten lane", "unset configuration",
                                                           "unpaired PRELOAD or COMPUTE", "no weights", "missing FENCE",
                                                           "no extensions", "unordered loads", "pooling across banks"});
  return kNames[static_cast<std::size_t>(kind)];
}

std::string to_text(const Fault& fault) {
  return words("instruction ", fault.index, ": ", to_text(fault.kind), ": ", fault.detail);
}

}  // namespace tilewright::emulator
