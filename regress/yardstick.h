// How a night's build is compared with its baseline: by a race, or by costs that are exact.
#pragma once

#include <nlohmann/json.hpp>

#include "compiler/compilation.h"
#include "measure/race/judgement.h"
#include "regress/suite.h"

namespace tilewright {

// One model's build, its baseline's files, and where the findings go.
struct Subject {
  const SuiteModel& model;
  Compilation& compilation;
  std::string candidate;  // The library, if one could be built.
  std::string baseline;
  NamedArrays inputs;
  nlohmann::ordered_json& result;
  std::function<void(std::string_view kind, const Message&)> fail_unless_accepted;
};

// `facts` are the contents of baseline.json.
class Yardstick {
 public:
  using Json = nlohmann::ordered_json;

  virtual ~Yardstick() = default;

  virtual bool is_damaged(const Json& /*facts*/) const { return false; }
  // The night's inputs as the baseline takes them, or nothing if it was built for other types or shapes.
  virtual std::optional<NamedArrays> inputs_for_baseline(const Json& facts) const = 0;

  virtual void measure_alone() {}
  virtual SpeedVerdict compare(const Json& facts, const NamedArrays& baseline_inputs) = 0;
  // Stores what later nights need. `is_replaced` says that the night's build is the baseline from now on.
  virtual void keep(Json& facts, bool is_replaced) const = 0;
};

// Each is null if it does not suit the backend.
std::unique_ptr<Yardstick> cycle_yardstick(const Subject& subject);
std::unique_ptr<Yardstick> race_yardstick(const Subject& subject);

// The types of inputs by the hashes of their names, as the facts hold them under "inputs".
nlohmann::ordered_json input_types(const NamedArrays& inputs);

}  // namespace tilewright
