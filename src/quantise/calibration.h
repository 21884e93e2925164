// Learns from the values that a float model's tensors take on sample inputs, for 8-bit layers on any backend.
#pragma once

#include <functional>

#include "graph/graph.h"
#include "quantise/scales.h"
#include "support/named_arrays.h"

namespace tilewright {

// A tensor that needs a scale.
struct Observed {
  TensorId tensor = -1;
  bool feeds_products = false;   // Otherwise its rare large values are the model's answer, and must not be clipped.
  int channel_axis = -1;         // If its means are wanted.
  bool is_needed = false;        // Otherwise it may be left without a scale, if it is empty in every sample.
  bool is_standardised = false;  // A layer normalisation reads it, and needs a scale for its rows in deviations.
};

// The name of that scale.
inline std::string standardised_name(const std::string& tensor) { return tensor + " standardised"; }

// `path` is one sample, or a folder of .npz files, .npy files and folders of input_K.pb. Never none.
std::vector<std::string> calibration_samples(const std::string& path);

// Gives `use` the named inputs of each sample. An InputError names the sample.
void for_each_sample(const Graph& graph, const std::vector<std::string>& samples,
                     const std::function<void(const NamedArrays&)>& use);

// The mean and the largest magnitude of each channel of a tensor, over the samples. NaNs and infinities count as zeros.
// A sample in which the tensor is empty does not count.
class ChannelObserver {
 public:
  void add(const Array& tensor, int axis);

  std::vector<float> means() const;
  const std::vector<float>& peaks() const { return peaks_; }

 private:
  std::vector<double> means_;  // Summed over the samples.
  std::vector<float> peaks_;
  double samples_ = 0;
};

// A tensor's scale is a percentile of its magnitudes in the sample where that is largest, over 127. `run` gives the
// observed tensors, in order, for the inputs of `graph`.
Scales calibrate(const Graph& graph, const std::vector<Observed>& observed, const std::vector<std::string>& samples,
                 double percentile, const std::function<NamedArrays(const NamedArrays&)>& run);

}  // namespace tilewright
