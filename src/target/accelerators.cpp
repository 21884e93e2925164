#include "target/accelerators.h"

namespace tilewright {

Target accelerator_target(const emulator::Hardware& hardware) {
  return {.triple = "accelerator", .cpu = hardware.name, .accelerator = emulator::to_words(hardware)};
}

emulator::Hardware hardware_of(const Target& accelerator) {
  emulator::Hardware hardware = emulator::hardware_from_words(accelerator.accelerator).value();
  hardware.name = accelerator.cpu;
  return hardware;
}

}  // namespace tilewright
