// The int8 scales of a float model's tensors, and the file that keeps them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tilewright {

// By the names of tensors.
struct Scales {
  std::map<std::string, float> steps;               // The value of one int8 step, with 127 steps to either side.
  std::map<std::string, std::vector<float>> means;  // Of each channel, where weights multiply the tensor.
};

// Of the file beside a library.
inline constexpr const char* kScalesExtension = ".scales.json";

void write_scales(const std::string& path, const Scales& scales, std::uint64_t model_hash);
// Refuses a file that was made for another model.
Scales read_scales(const std::string& path, const std::string& model_name, std::uint64_t model_hash);

}  // namespace tilewright
