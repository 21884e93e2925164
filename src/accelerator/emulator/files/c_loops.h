// Writes loop nests as C. A nest that occurs in several places becomes one function, whose parameters are the distances
// by which its addresses differ between those places. So equal tiles and equal layers are compiled once.
// What is left irregular, as where two layers are interleaved, becomes a loop over a table.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>

#include "accelerator/emulator/files/loop_nests.h"

namespace tilewright::emulator {

// An address of a call: a number, and the loop counters and parameters that add to it, such as " + p0 - 16 * i1".
struct CAddress {
  std::int64_t first = 0;
  std::string terms;
  auto operator<=>(const CAddress&) const = default;
};
using CAddresses = std::array<CAddress, 2>;

// The text of a call, without its semicolon. It may use `uint8_t* arena`.
using CallText = std::function<std::string(std::size_t kind, const CAddresses& addresses)>;

// Defines `static void run_loops(uint8_t* arena)`, and before it the functions that it needs.
void write_c_loops(const LoopNests& nests, const CallText& call_text, std::ostream& out);

}  // namespace tilewright::emulator
