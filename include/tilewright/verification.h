// Whether a model's outputs are what they should be.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tilewright {

// A float is right if |actual - expected| <= atol + rtol * |expected|. A NaN or an infinity must be matched exactly,
// and so must a value of any other type, except that an integer may be off by `atol` if that is given.
struct Tolerance {
  static constexpr double kDefaultRtol = 1e-3;
  static constexpr double kDefaultAtol = 1e-4;

  std::optional<double> rtol;
  std::optional<double> atol;
  // A limit on |actual - expected| / |expected| over the whole tensor. Given alone, it is the only limit on floats.
  std::optional<double> rel_l2;
};

struct Comparison {
  std::string name;
  std::string difference;  // For people. Empty if there is none beyond the tolerance.
  double rel_l2 = 0;       // This and the next are over the elements that are finite on both sides.
  double max_abs_error = 0;

  bool passed() const { return difference.empty(); }
};

struct VerifyOptions {
  std::string
      test_data;  // A folder of test_data_set_K folders, or one of those. Without it, the reference interpreter judges.
  Tolerance tolerance;
  bool per_node = false;  // Also find the first node that departs from the reference interpreter.
};

struct DataSetResult {
  std::string name;
  std::vector<Comparison> outputs;
  bool passed = true;
};

// A tensor inside the model, and the node that makes it.
struct NodeResult {
  std::string node;
  std::string label;  // Its operator, or the operators that were fused.
  Comparison tensor;
};

struct NodeComparison {
  std::int64_t tensor_count = 0;  // Those that were compared.
  std::optional<NodeResult> first_departure;
};

// For a quantised or 16-bit model that misses the default tolerance by no more than its rounding can cause.
struct RoundingAdvice {
  std::string finding;  // For people.
  Tolerance tolerance;  // That suits the model. It has either `rel_l2` or `atol`.
};

struct Verification {
  bool passed = true;
  std::vector<DataSetResult> data_sets;
  std::optional<NodeComparison> nodes;
  // If the backend quantises: how far each layer is from the float model, the errors of earlier layers included.
  std::optional<std::vector<NodeResult>> layer_errors;
  std::optional<RoundingAdvice> advice;
};

}  // namespace tilewright
