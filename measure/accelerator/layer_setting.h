// Data on which an accelerator's layer can be checked, and what plain loops make of it.
#pragma once

#include <cstdint>

#include "accelerator/partition/layer.h"
#include "measure/worker/protocol.h"

namespace tilewright {

struct LayerSetting {
  Emulation emulation;
  Operands operands;
};

// Its scales keep most results clear of saturation.
LayerSetting layer_setting(const Layer& layer, const emulator::Hardware& hardware, std::uint64_t seed);

// Elements of the output by their addresses: all if there are at most `most`, and else that many with the corners.
Probes layer_probes(const Layer& layer, const LayerSetting& setting, std::int64_t most);

}  // namespace tilewright
