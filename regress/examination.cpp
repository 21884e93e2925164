#include "regress/examination.h"

#include <algorithm>
#include <fstream>

#include "compiler/budget/promise.h"
#include "compiler/draws.h"
#include "compiler/outputs.h"
#include "compiler/verify/verify.h"
#include "measure/compare/comparison.h"
#include "regress/state.h"
#include "regress/yardstick.h"
#include "support/files.h"
#include "support/format.h"
#include "support/hash.h"
#include "support/json.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

std::unique_ptr<Yardstick> yardstick_for(const Subject& subject) {
  // The first that suits.
  for (const auto open : {cycle_yardstick, race_yardstick}) {
    if (std::unique_ptr<Yardstick> yardstick = open(subject)) return yardstick;
  }
  throw InternalError("every backend has a yardstick");
}

class Examination {
 public:
  Examination(const SuiteModel& model, Compilation& compilation, const fs::path& folder, const NightOptions& options,
              Json& result)
      : options_(options),
        result_(result),
        backend_(compilation.backend()),
        subject_{model,
                 compilation,
                 folder / "latest.so",
                 folder / "baseline.so",
                 sample_inputs(backend_.model(), model.options.seed),
                 result,
                 std::bind_front(&Examination::fail_unless_accepted, this)},
        yardstick_(yardstick_for(subject_)),
        baseline_facts_(folder / "baseline.json"),
        baseline_is_lost_(!fs::exists(baseline_facts_) &&
                          (options.state_is_lost || history_has_baseline(folder.parent_path(), model.name))) {}

  void run() {
    const Resolution& resolution = subject_.compilation.resolution();
    result_["model_hash"] = to_hex(backend_.model().hash);
    result_.update(coverage_fields(resolution.tasks()));
    if (const std::optional<Trade>& trade = subject_.compilation.trade())
      result_["error"] = error_fields(trade->budget, trade->error);
    untuned_tasks_ = std::ssize(resolution.workloads) - resolution.count(Coverage::kTuned);
    build_and_check(resolution.plan);
    if (!result_["failures"].empty()) return;

    const Json facts = read_baseline_facts();
    const SpeedVerdict verdict = facts.is_null() ? start_baseline() : compare_with(facts);
    result_["verdict"] = name_of(verdict);
    if (!result_["failures"].empty()) return;
    const bool is_replaced = options_.accept || verdict == SpeedVerdict::kNew || verdict == SpeedVerdict::kFaster;
    result_["baseline_updated"] = is_replaced;
    // A baseline that stays takes the night's coverage too: once gained, that has to be kept.
    const Json& origin = is_replaced ? result_ : facts;
    Json kept{{"date", origin["date"]},
              {"model_hash", origin["model_hash"]},
              {"inputs", input_types(is_replaced ? subject_.inputs : baseline_inputs_)},
              {"tuned_task_count", result_["tuned_task_count"]},
              {"untuned_task_count", untuned_tasks_}};
    yardstick_->keep(kept, is_replaced);
    write_file(baseline_facts_, json_text(kept, 2) + "\n");
  }

 private:
  void build_and_check(const Plan& plan) {
    const SuiteModel& model = subject_.model;
    if (backend_.obstacle_to_building() && model.options.accelerator.scales.empty()) {
      result_["notes"].push_back("the outputs were not checked, which needs `calibrate` or `scales`");
      return;
    }
    write_library(backend_.compile(plan, {}, Randomness::kAsModelled), backend_.model(), subject_.candidate);
    // No reference could match the candidate's own random numbers.
    const bool is_random = model.verify.test_data.empty() && draws_without_a_seed(backend_.model().graph);
    const Testbed& testbed = subject_.compilation.testbed();
    const Library library = is_random ? backend_.build_to_compare(plan)
                                      : Library::load(subject_.candidate, testbed.cpu().threads, testbed.workers());
    const Verification verification = verify_library(subject_.compilation, library, subject_.inputs, model.verify);
    for (const DataSetResult& data : verification.data_sets) {
      for (const Comparison& output : data.outputs) {
        if (!output.passed())
          add_failure(result_, "outputs", concat("'", output.name, "' against ", data.name, ": ", output.difference));
      }
    }
    if (!verification.advice) return;
    const auto& [rtol, atol, rel_l2] = verification.advice->tolerance;
    result_["notes"].push_back(concat(verification.advice->finding, "; the tolerance that suits it is `",
                                      rel_l2 ? "rel_l2 = " : "atol = ", rel_l2.value_or(atol.value_or(0)),
                                      "` in the suite"));
  }

  // Null if there is no baseline to race.
  Json read_baseline_facts() {
    if (!fs::exists(baseline_facts_)) return nullptr;
    try {
      Json facts = Json::parse(std::ifstream(baseline_facts_), refuse_deep_json(baseline_facts_), false);
      if (!facts.is_object() || !facts.value("untuned_task_count", Json()).is_number_integer() ||
          !facts.contains("inputs") || !facts.contains("date") || !facts.contains("model_hash") ||
          yardstick_->is_damaged(facts)) {
        throw InputError({baseline_facts_, "the file is damaged"});
      }
      std::optional<NamedArrays> inputs = yardstick_->inputs_for_baseline(facts);
      if (!inputs) {
        result_["notes"].push_back("the inputs have other types or shapes than the baseline's");
        return nullptr;
      }
      baseline_inputs_ = std::move(*inputs);
      return facts;
    } catch (const InputError& error) {
      if (options_.accept) return nullptr;
      throw InputError({error.problem().where, say("the baseline cannot be used: ", error.problem().cause),
                        say("replace it with ", Term::kAcceptBuilds)});
    }
  }

  SpeedVerdict start_baseline() {
    if (baseline_is_lost_) {
      fail_unless_accepted("state", say("the baseline of earlier nights is lost, so nothing was compared; restore the "
                                        "state, or start again with ",
                                        Term::kAcceptBuilds));
    }
    yardstick_->measure_alone();
    return SpeedVerdict::kNew;
  }

  SpeedVerdict compare_with(const Json& facts) {
    result_["baseline_date"] = facts["date"];
    if (facts["model_hash"] != result_["model_hash"]) result_["notes"].push_back("the model file has changed");
    const SpeedVerdict verdict = yardstick_->compare(facts, baseline_inputs_);
    check_coverage(facts);
    return verdict;
  }

  void check_coverage(const Json& facts) {
    const std::int64_t before = facts["untuned_task_count"];
    const bool had_none_to_lose = facts.value("tuned_task_count", Json()) == 0;
    if (untuned_tasks_ <= before || had_none_to_lose) return;
    fail_unless_accepted("coverage",
                         concat("the log lacks a record for ", count_of(untuned_tasks_, "task"), ", up from ", before));
  }

  void fail_unless_accepted(std::string_view kind, const Message& message) {
    const std::string text = message.text(options_.wording);
    options_.accept ? result_["notes"].push_back("accepted: " + text) : add_failure(result_, kind, text);
  }

  const NightOptions& options_;
  Json& result_;
  const Backend& backend_;
  const Subject subject_;
  const std::unique_ptr<Yardstick> yardstick_;
  const std::string baseline_facts_;
  const bool baseline_is_lost_;
  NamedArrays baseline_inputs_;
  std::int64_t untuned_tasks_ = 0;
};

}  // namespace

Json input_types(const NamedArrays& inputs) {
  Json types = Json::object();
  for (const auto& [name, array] : inputs) types[to_hex(hash_text(name))] = type_text(array);
  return types;
}

void examine(const SuiteModel& model, Compilation& compilation, const fs::path& folder, const NightOptions& options,
             Json& result) {
  Examination(model, compilation, folder, options, result).run();
}

void add_failure(Json& result, std::string_view kind, const std::string& message) {
  result["failures"].push_back({{"kind", kind}, {"message", message}});
}

}  // namespace tilewright
