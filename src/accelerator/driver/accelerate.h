// How a built library reaches its accelerator.
#pragma once

#include "runtime/core/routine.h"

namespace tilewright::routines {

// The routine that runs one region of a model, through the session's driver or else on the emulator. In the notation of
// runtime/routines/routines.h:
// packed streams, tensors to put in its memory; the count of the hardware's words, those words, the memory's bytes,
// the count of chunked tensors, each tensor's address, each result's address and elements -> the results
//
// The chunked tensors come first, and their first axis counts the chunks. The streams run once for each chunk, or just
// once if no tensor is chunked. The other tensors are copied once for all chunks, and the constants, whose address is
// 0, once for the session. So the streams must not write to those. A result has the shape [chunks, elements].
void accelerate(const RoutineCall& call);

}  // namespace tilewright::routines
