// Finds int8 scales from the values that a float model's tensors take on sample inputs.
#pragma once

#include <functional>

#include "graph/graph.h"
#include "quantise/scales.h"
#include "support/named_arrays.h"

namespace tilewright {

// A tensor that needs a scale.
struct Observed {
  TensorId tensor = -1;
  bool feeds_products = false;  // Otherwise its rare large values are the model's answer, and must not be clipped.
  int channel_axis = -1;        // If its means are wanted.
};

// `path` is one sample, or a folder of .npz files, .npy files and folders of input_K.pb. Never none.
std::vector<std::string> calibration_samples(const std::string& path);

// A tensor's scale is a percentile of its magnitudes in the sample where that is largest, over 127. `run` gives the
// observed tensors, in order, for the inputs of `graph`.
Scales calibrate(const Graph& graph, const std::vector<Observed>& observed, const std::vector<std::string>& samples,
                 double percentile, const std::function<NamedArrays(const NamedArrays&)>& run);

}  // namespace tilewright
