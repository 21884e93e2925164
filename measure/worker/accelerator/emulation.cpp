#include "measure/worker/accelerator/emulation.h"

#include <array>
#include <cstring>

#include "accelerator/emulator/hardware.h"
#include "support/random.h"

namespace tilewright {

std::vector<std::byte> initial_memory(const Emulation& emulation) {
  const bool holds_floats =
      emulator::hardware_from_words(emulation.hardware).value().element == emulator::Element::kFloat32;
  std::vector<std::byte> memory = emulation.tables;
  memory.resize((emulation.memory_bytes + 7) / 8 * 8);
  Rng rng(emulation.seed);
  for (std::size_t at = emulation.tables.size(); at + 8 <= memory.size(); at += 8) {
    const std::uint64_t bits = rng.next();
    const std::array floats{static_cast<float>(bits % 7) - 3, static_cast<float>((bits >> 32) % 7) - 3};
    std::memcpy(&memory[at], holds_floats ? static_cast<const void*>(&floats) : &bits, sizeof bits);
  }
  return memory;
}

}  // namespace tilewright
