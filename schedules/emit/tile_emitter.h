// Writes an outline's loops out. One emitter serves every nest, from a copy to a convolution:
//
//   for each strip:                               the first-level tile
//     for each register tile of the outer axes:
//       for each chunk of the reduction:
//         for each register tile of the strip:
//           start the accumulators                explicit vector variables
//           for each step of the chunk: update them
//           finish them and store
//
// A tile that does not divide its axis leaves a tail with a body of its own: exact if its length is known, and
// otherwise a full tile with masked lanes and clamped rows.
#pragma once

#include "ir/kernel.h"
#include "schedules/emit/outline.h"

namespace tilewright {

Kernel emit_kernel(const Outline& outline, const Context& context);

}  // namespace tilewright
