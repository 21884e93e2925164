// A plan's public parts, as the structures of the C API.
#pragma once

#include <deque>
#include <vector>

#include "runtime/core/c_types.h"
#include "runtime/core/plan.h"

namespace tilewright {

class PlanDescription {
 public:
  explicit PlanDescription(plan::Plan plan);
  PlanDescription(const PlanDescription&) = delete;
  PlanDescription& operator=(const PlanDescription&) = delete;

  const tilewright_model_info& info() const { return info_; }

 private:
  tilewright_tensor_info describe(const plan::Port& port);

  plan::Plan plan_;
  std::deque<std::vector<const char*>> dim_names_;
  std::vector<tilewright_tensor_info> inputs_;
  std::vector<tilewright_tensor_info> outputs_;
  std::vector<tilewright_metadata> metadata_;
  std::vector<tilewright_step_info> steps_;
  std::vector<const char*> size_names_;
  tilewright_model_info info_{};
};

}  // namespace tilewright
