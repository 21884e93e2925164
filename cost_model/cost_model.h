// Learns from measured schedules to rank unmeasured ones, with gradient-boosted trees (XGBoost).
//
// A model has two ensembles: trees pretrained on many tasks, and a few boosted on top of them from the user's own
// trials. It works on the calling thread alone, and so leaves no threads spinning while a worker times kernels.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

using Features = std::vector<float>;

struct Example {
  Features features;
  std::optional<double> time;  // In any unit. A failed trial has none, and ranks last.
};

// Examples are compared only within their group, which is one workload's.
using Groups = std::vector<std::vector<Example>>;

class CostModel {
 public:
  // Gives the file of a pretrained ensemble. `version` names the features and what they were measured with.
  static std::string pretrain(const Groups& groups, std::string_view version);
  // Nothing if the file is of another version. Throws InputError if it is no cost model, or is damaged.
  static std::optional<CostModel> load(std::string_view file, std::string_view version, const std::string& name);

  // Retrains the trees that correct the pretrained ones.
  void train(const Groups& groups);

  // Higher means faster, within one workload: a difference is a log-odds. With no trees, every score is zero.
  std::vector<float> score(std::span<const Features> candidates) const;
  bool is_trained() const { return pretrained_ || corrections_; }

 private:
  std::shared_ptr<void> pretrained_;
  std::shared_ptr<void> corrections_;
};

// The file that the tool was built with.
std::string_view shipped_cost_model_file();

}  // namespace tilewright
