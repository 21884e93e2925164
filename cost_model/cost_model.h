// Learns from measured schedules to rank unmeasured ones, with gradient-boosted trees (XGBoost).
//
// One model serves all workloads, so what one of them teaches helps the next. It works on the calling thread alone,
// and so leaves no threads spinning while a worker times kernels.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tilewright {

using Features = std::vector<float>;

struct Example {
  Features features;
  std::optional<double> time;  // In any unit. A failed trial has none, and ranks last.
};

class CostModel {
 public:
  // Starts afresh. Examples are compared only within their group, which is one workload's.
  void train(const std::vector<std::vector<Example>>& groups);

  // Higher means faster, within one workload. Before training, every score is zero.
  std::vector<float> score(std::span<const Features> candidates) const;
  bool is_trained() const { return booster_ != nullptr; }

 private:
  std::shared_ptr<void> booster_;
};

}  // namespace tilewright
