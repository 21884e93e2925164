// Writes a layer out as instructions, tile by tile.
#pragma once

#include "accelerator/emulator/assembler.h"
#include "schedules/accelerator/resident.h"
#include "schedules/accelerator/tiling.h"

namespace tilewright::accelerator {

// kLoaded is for a plan that holds its whole input, just after the same plan has run on that input.
enum class Input : std::uint8_t { kInMemory, kLoaded };

// The plan must fit. The stream assumes no machine state, ends with a fence, and leaves the extensions off.
void emit_layer(const TilePlan& plan, const Operands& operands, emulator::Sink& sink, Input input = Input::kInMemory,
                const Residents& residents = {});

}  // namespace tilewright::accelerator
