// A backend compiles one model for one kind of target. It says which tasks it runs, how their schedules are searched
// and measured (see Tunable), and how a plan becomes a library. backends.cpp has the table of them.
#pragma once

#include "compiler/model.h"
#include "compiler/testbed.h"
#include "link/link.h"
#include "search/tunable.h"
#include "tilewright/compiler.h"

namespace tilewright {

class Log;
struct Resolution;

enum class Randomness : std::uint8_t { kAsModelled, kRepeating };  // See compiler/draws.h.

class Backend : public Tunable {
 public:
  // `testbed` and `options` must outlive it.
  Backend(Model model, const Testbed& testbed, const CompilerOptions& options)
      : model_(std::move(model)), testbed_(testbed), options_(options) {}

  const Model& model() const { return model_; }
  const Target& target() const final { return testbed_.target(); }
  std::string model_name() const final;
  GraphKey graph_key() const final { return key_of(model_.graph, model_.typical); }
  SampleInputs sample_inputs() const final;
  Library build_to_compare(const Plan& plan) const final { return build_and_load(plan, Randomness::kRepeating); }
  // Leaves no file.
  Library build_and_load(const Plan& plan, Randomness randomness = Randomness::kAsModelled) const;

  virtual CompiledModel compile(const Plan& plan, const BuildOptions& options, Randomness randomness) const = 0;
  // Why `compile` would throw, whatever the plan.
  virtual std::optional<Problem> obstacle_to_building() const { return std::nullopt; }
  // Throws InputError if a library would be less exact than a user who gave no budget may expect.
  virtual void check_accuracy() const {}
  // Saves beside a new library whatever its user needs to build it again.
  virtual void save_beside(const std::string& /*library*/) const {}

  // Error budgets. These are asked of the backend that has no trade, and use the options' budget and samples.
  virtual Trade choose_trade(const TuneObserver& observer) const = 0;
  // The log's best that keeps the budget. Throws InputError if there is none.
  virtual Trade trade_to_build(const Log& log) const = 0;
  // Whether a trade for these very weights, sizes and target would still be built as it was measured.
  virtual bool is_current(const Trade& /*trade*/) const { return true; }
  // Measures the trade's error with these schedules, and changes it if it does not hold.
  virtual Trade confirm_trade(Trade trade, const Plan& schedules) const = 0;
  // The model for the trade's backend. Nothing if this one would do.
  virtual std::optional<Model> traded_model(const Trade& trade) const = 0;
  // What a trade's error is measured against.
  virtual Library float32_library(const Log& log) const = 0;
  // Each kind of product's share of the multiply-adds.
  virtual std::map<std::string, double> arithmetic_shares(const Resolution& resolution) const = 0;

  // What a search starts from, for TuneOptions::cost_model.
  virtual CostModel first_cost_model(const std::string& /*choice*/) const { return {}; }
  // What the hardware would allow, for a user whose tuning no longer gains.
  virtual std::optional<Message> remark_on_limits(const Plan& /*plan*/) const { return std::nullopt; }

  // These add its own fields to the JSON of compiler/summary.h.
  virtual void summarise_tuning(const TuneResult& result, const Resolution& resolution,
                                nlohmann::ordered_json& summary) const = 0;
  virtual void summarise_build(const Resolution& resolution, nlohmann::ordered_json& summary) const = 0;

  // Whether it computes in narrower types than the model's. Those hold only for data like its calibration's, and no
  // single node is expected to match the reference.
  virtual bool quantises() const { return false; }
  // Whether `float32_library` is exact enough to judge it by, and the reference interpreter would take too long.
  virtual bool is_judged_by_float32() const { return false; }
  virtual std::vector<NodeResult> layer_errors(const NamedArrays& /*inputs*/) const { return {}; }

 protected:
  const Model model_;
  const Testbed& testbed_;
  const CompilerOptions& options_;
};

// The backend of the testbed's target.
std::unique_ptr<Backend> open_backend(Model model, const Testbed& testbed, const CompilerOptions& options);

// What suits the outputs of a built library, if the backend that built it needs more room than the usual tolerance.
std::optional<Tolerance> own_tolerance(const LibraryInfo& library, const Notes& on_note);

}  // namespace tilewright
