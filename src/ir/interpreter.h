// The reference: what a stage means, worked out with no help from the simplifier or the schedules.
//
// Each operation rounds to its own type, except that float reductions are carried in double. A load that is out of
// bounds throws OutOfBoundsError, and a checked index that is out of range throws InputError.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ir/rewrite.h"
#include "ir/stage.h"
#include "support/array.h"
#include "support/error.h"

namespace tilewright {

class OutOfBoundsError : public InternalError {
 public:
  using InternalError::InternalError;
};

// The tensor that loads with this id read. It is asked only on the calling thread, before any element is computed.
using TensorLookup = std::function<Array(int id)>;

// Every element. A large stage uses all cores.
Array evaluate(const Stage& stage, const TensorLookup& tensors, const SizeValues& sizes = {});

// The last stage's elements at the given row-major positions, as a tensor of rank 1. Loads number the inputs first
// and then the stages. Of the earlier stages, only the elements that those need are computed.
Array evaluate_elements(std::span<const Stage> stages, std::span<const Array> inputs, const SizeValues& sizes,
                        std::span<const std::int64_t> positions);

}  // namespace tilewright
