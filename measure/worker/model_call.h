// Calls a whole model through the C API's structures, for a library in the tuner's process or a model on a worker.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runtime/core/c_types.h"
#include "support/named_arrays.h"

namespace tilewright {

struct CallKind {
  int runs = 1;
  bool wants_outputs = false;
  bool wants_profile = false;
};

// All but `seconds` are of the last run, and empty unless they were wanted.
struct CallResult {
  std::vector<double> seconds;
  std::vector<Array> outputs;
  std::vector<double> step_seconds;
  std::vector<std::int64_t> step_calls;
  std::vector<std::int64_t> sizes;
};

struct ModelEntry {
  const tilewright_model_info* info = nullptr;
  // Throws if the model refuses.
  std::function<void(std::span<const tilewright_input>, std::span<tilewright_output>, const tilewright_profile*)> run;
  std::function<void(std::span<tilewright_output>)> release;
};

CallResult call_model(const ModelEntry& model, const NamedArrays& inputs, const CallKind& kind);

}  // namespace tilewright
