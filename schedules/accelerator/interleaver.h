// Runs two layers at once, by slipping pieces of the second between the multiplies of the first.
//
// The second may read what the first writes. Each piece waits until the first is done with the memory that the
// piece touches, and a FENCE has passed. So memory ends up as if the two had run in turn.
#pragma once

#include <functional>
#include <span>

#include "accelerator/emulator/assembler.h"
#include "accelerator/emulator/hardware.h"

namespace tilewright::accelerator {

// Writes a stream, and the same one in every call.
using Stream = std::function<void(emulator::Sink&)>;

// The streams must use different on-chip rows, and neither may pool. The normaliser is only for a GELU in the second.
void interleave(const Stream& first, std::span<const emulator::Instruction> second, const emulator::Hardware& hardware,
                emulator::Sink& sink);

}  // namespace tilewright::accelerator
