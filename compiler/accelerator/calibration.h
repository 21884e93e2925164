// Calibrates a float model for an accelerator, and checks the result on samples that took no part in that.
#pragma once

#include "accelerator/partition/offload.h"

namespace tilewright {

class AcceleratorBackend;
struct CompilerOptions;

// Rounding to int8 moves every element a little, so without a budget this limits the outputs' relative L2 error.
inline constexpr double kInt8RelL2 = 0.1;

struct Calibration {
  Scales scales;
  std::map<std::string, Spread> spreads;  // By the names of tensors. Only a budget needs them.
};

// It also observes the tensors that other hardware or precisions may need, so that the scales serve those too.
Calibration calibrated(const AcceleratorBackend& backend, const std::vector<std::string>& samples);

struct SplitSamples {
  std::vector<std::string> calibrating;
  std::vector<std::string> held_back;  // None if there is only one sample.
};
SplitSamples split_samples(const std::string& folder);

struct CalibrationError {
  double rel_l2 = 0;  // Of the worst output on the worst sample.
  std::int64_t samples = 0;
  bool is_held_back = false;  // Otherwise the only sample has both calibrated and checked.
};

// As "0.031 on 4 samples held back from calibration".
std::string to_text(const CalibrationError& error);

// Of the backend's partition against the float32 build. Throws InputError if it is past kInt8RelL2.
CalibrationError checked_error(const AcceleratorBackend& backend, const std::string& folder);

}  // namespace tilewright
