// Finds int8 scales for a float model by running it on the CPU, and keeps them in a file.
#pragma once

#include <string>
#include <vector>

#include "compiler/accelerated.h"
#include "compiler/library.h"

namespace tilewright {

// What --calibrate names: one sample, or a folder of .npz files, .npy files and folders of input_K.pb. Never none.
std::vector<std::string> calibration_samples(const std::string& path);

// The float model on this machine, with these tensors as its outputs.
Library build_exposing(const Model& model, Graph imported, const TensorIds& tensors, int threads);

// A tensor's scale is a percentile of its magnitudes in the sample where that is largest, over 127. The result also has
// the tensors that other hardware may need.
Scales calibrate(const Model& model, const ImportedModel& imported, const TensorIds& needed,
                 const AcceleratorOptions& options);

// Writes `model.scales`. Reading refuses a file that was made for another model.
void write_scales(const std::string& path, const Model& model);
Scales read_scales(const std::string& path, const Model& model);

}  // namespace tilewright
