// The accelerator's backend. Its tasks are the layers that the partitioner offloads, each schedule gives a stream of
// instructions, and its costs are the emulator's cycles or a device's times. The rest of the model is the host's.
#pragma once

#include "accelerator/partition/offload.h"
#include "compiler/accelerator/calibration.h"
#include "compiler/accelerator/host_part.h"
#include "compiler/backend.h"
#include "frontend/onnx/model_nodes.h"

namespace tilewright {

class AcceleratorBackend final : public Backend {
 public:
  // Partitions the model, as its trade says, or else calibrates it if the options say so.
  AcceleratorBackend(Model model, const Testbed& testbed, const CompilerOptions& options);

  std::vector<WorkloadUse> workloads(const Plan& plan) const override;
  std::shared_ptr<const SearchSpace> space(const Workload& workload) const override;
  std::unique_ptr<Evaluator> evaluator(const Workload& workload, bool has_run) const override;
  double exact_cost(const Workload& workload, const Schedule& schedule) const override;
  // Only a layer's own best record has passed the functional engine and is sure to beat the baseline.
  bool lends_schedules() const override { return false; }
  bool races_builds() const override { return false; }
  const Tunable* host() const override;

  CompiledModel compile(const Plan& plan, const BuildOptions& options, Randomness randomness) const override;
  std::optional<Problem> obstacle_to_building() const override;
  void check_accuracy() const override;
  void save_beside(const std::string& library) const override;
  void summarise_tuning(const TuneResult& result, const Resolution& resolution,
                        nlohmann::ordered_json& summary) const override;
  void summarise_build(const Resolution& resolution, nlohmann::ordered_json& summary) const override;
  bool quantises() const override { return true; }
  bool is_judged_by_float32() const override;
  std::vector<NodeResult> layer_errors(const NamedArrays& inputs) const override;

  // In budget.cpp.
  Trade choose_trade(const TuneObserver& observer) const override;
  Trade trade_to_build(const Log& log) const override;
  bool is_current(const Trade& trade) const override;
  Trade confirm_trade(Trade trade, const Plan& schedules) const override;
  std::optional<Model> traded_model(const Trade& trade) const override;
  Library float32_library(const Log& log) const override;
  std::map<std::string, double> arithmetic_shares(const Resolution& resolution) const override;

  // Without its constants, which only a build needs.
  const Offload& partition() const { return partition_; }
  // With them. Throws InputError if it lacks scales.
  Offload packed_partition() const;
  const Layer& layer_of(const Workload& workload) const { return *layers_.at(workload.task_key); }
  // Whether it was calibrated just now.
  bool is_calibrated() const { return is_calibrated_; }
  // Once `check_accuracy` has measured it.
  const std::optional<CalibrationError>& calibration_error() const { return calibration_error_; }

  // For calibrating, and for trying other settings.
  const CompilerOptions& options() const { return options_; }
  const ImportedModel& imported() const { return imported_; }
  const OffloadOptions& settings() const { return settings_; }
  std::pair<Offload, Graph> offloaded(const OffloadOptions& settings) const;
  // These have default schedules, and are for this machine and the emulator, whatever the host is.
  CompiledModel compile_here(OffloadOptions settings) const;
  CompiledModel compile_in_float32(Graph graph) const;
  // The tensors' values in float32. The build is kept, since calibration's also serves for the layers' errors.
  NamedArrays float_values(const TensorIds& tensors, const NamedArrays& inputs) const;

 private:
  OffloadOptions packing() const;
  CompiledModel compile(const std::pair<Offload, Graph>& packed, const Plan& plan, const CpuTarget& cpu,
                        const BuildOptions& options = {}, Randomness randomness = Randomness::kAsModelled) const;
  // Makes `settings_` the source of `partition_` and of the host's part.
  void repartition();
  void calibrate();

  const ImportedModel imported_;
  OffloadOptions settings_;
  Offload partition_;
  Graph rest_;  // With regions in place of the offloaded nodes.
  mutable std::optional<HostPart> host_;
  mutable std::optional<Library> float_model_;
  mutable TensorIds float_outputs_;
  std::map<std::string, std::shared_ptr<const Layer>> layers_;  // By their workloads' task keys.
  bool is_calibrated_ = false;
  mutable std::optional<CalibrationError> calibration_error_;
  mutable bool has_chosen_ = false;  // A trade, on the options' samples.
};

// Null if the backend is another.
inline const AcceleratorBackend* as_accelerator(const Backend& backend) {
  return dynamic_cast<const AcceleratorBackend*>(&backend);
}

// Rounding to int8 moves every element a little, so such a library's outputs are judged as a whole.
std::optional<Tolerance> int8_tolerance(const LibraryInfo& library, const Notes& on_note);

}  // namespace tilewright
