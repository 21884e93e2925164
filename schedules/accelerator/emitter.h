// Writes a layer out as instructions, tile by tile.
#pragma once

#include "accelerator/emulator/assembler.h"
#include "schedules/accelerator/tiling.h"

namespace tilewright::accelerator {

// The plan must fit. The stream assumes no machine state, ends with a fence, and leaves the extensions off.
void emit_layer(const TilePlan& plan, const Operands& operands, emulator::Sink& sink);

}  // namespace tilewright::accelerator
