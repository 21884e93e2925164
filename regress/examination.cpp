#include "regress/examination.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/accelerator.h"
#include "cli/output.h"
#include "cli/reference.h"
#include "cli/subject.h"
#include "compiler/accelerated.h"
#include "compiler/random_models.h"
#include "frontend/onnx/import.h"
#include "regress/cycles.h"
#include "regress/race.h"
#include "regress/state.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/json.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

Json input_types(const NamedArrays& inputs) {
  Json types = Json::object();
  for (const auto& [name, array] : inputs) types[to_hex(hash_text(name))] = type_text(array);
  return types;
}

std::multiset<Json> without_names(const Json& types) { return {types.begin(), types.end()}; }

// `inputs` under the names that the baseline has for them, or nothing if it was built for other types or shapes.
// `types` is the baseline's `input_types`. Inputs match by name, or by position if they were renamed.
std::optional<NamedArrays> inputs_for_baseline(NamedArrays inputs, const Json& types, const LibraryInfo& baseline) {
  if (nlohmann::json(types) == nlohmann::json(input_types(inputs))) return inputs;
  if (types.size() != inputs.size()) return std::nullopt;
  auto input = inputs.begin();
  for (const auto& [hash, type] : types.items()) {
    const auto port = std::ranges::find(baseline.inputs, hash, [](const Port& p) { return to_hex(hash_text(p.name)); });
    if (port == baseline.inputs.end() || type != type_text(input->array)) return std::nullopt;
    (input++)->name = port->name;
  }
  return inputs;
}

// `before` is empty if the baseline has no such kernel.
std::string blame(const std::string& label, const std::string& node, const std::string& now,
                  const std::string& before) {
  return concat("; ", label, " (node '", node, "') takes ", now,
                before.empty() ? " and is new" : ", up from " + before);
}

class Examination {
 public:
  Examination(const SuiteModel& model, const fs::path& folder, const NightOptions& options, Json& result)
      : model_(model),
        target_(chosen_target(model.options)),
        candidate_(folder / "latest.so"),
        baseline_(folder / "baseline.so"),
        baseline_facts_(folder / "baseline.json"),
        accept_(options.accept),
        baseline_is_lost_(!fs::exists(baseline_facts_) &&
                          (options.state_is_lost || history_has_baseline(folder.parent_path(), model.name))),
        result_(result) {}

  void run() {
    build();
    if (has_library_ && !outputs_are_right()) return;
    const Json facts = read_baseline_facts();
    const SpeedVerdict verdict = facts.is_null() ? start_baseline() : compare_with(facts);
    result_["verdict"] = name_of(verdict);

    const bool passed = result_["failures"].empty();
    if (passed && (accept_ || verdict == SpeedVerdict::kNew || verdict == SpeedVerdict::kFaster)) {
      if (!cycles_) write_file(baseline_, map_file(candidate_).text());
      write_baseline_facts(result_["date"], result_["model_hash"], inputs_);
      result_["baseline_updated"] = true;
    } else if (passed) {
      // Coverage, once gained, has to be kept.
      write_baseline_facts(facts["date"], facts["model_hash"], baseline_inputs_);
    }
  }

 private:
  void build() {
    const Model model = chosen_model(model_.options);
    const Resolution resolution = resolve(model, Log::open_to_read(model_.options.db), target_);
    has_library_ = !model.offload || model.offload->unscaled.empty() || !model_.options.scales.empty();
    if (has_library_) {
      build_library(model, resolution.recipe, target_, candidate_);
      if (model_.test_data.empty() && draws_without_a_seed(model))
        repeating_ = Library::build(with_repeating_draws(model), resolution.recipe, target_, model_.options.workers);
    } else {
      result_["notes"].push_back("the outputs were not checked, which needs `calibrate` or `scales`");
    }
    if (model.offload) {
      const Json report = cycle_report(*model.offload, resolution.recipe);
      cycles_ = count_cycles(report);
      result_["cycles"] = report["cycles"];
    }
    result_["model_hash"] = to_hex(model_hash(model.path));
    add_partition_fields(result_, model);
    add_coverage_fields(result_, resolution);
    untuned_tasks_ = std::ssize(resolution.workloads) - resolution.count(Coverage::kTuned);
    inputs_ = sample_inputs(model, model_.options.seed);
  }

  bool outputs_are_right() {
    const Library library =
        repeating_ ? *repeating_ : Library::load(candidate_, target_.threads, model_.options.workers);
    const bool is_stored = !model_.test_data.empty();
    const Tolerance usual = is_stored ? tolerance_for(model_.test_data, model_.tolerance) : model_.tolerance;
    const Tolerance tolerance = tolerance_on(library, model_.tolerance, usual);
    for (const DataSet& data : is_stored ? read_data_sets(model_.test_data, library.info(), model_.options)
                                         : std::vector{reference_data_set(model_.options, inputs_)}) {
      for (const Comparison& output : run_and_compare(library, data, tolerance)) {
        if (output.passed()) continue;
        add_failure(result_, "outputs", concat("'", output.name, "' against ", data.name, ": ", output.difference));
      }
    }
    return result_["failures"].empty();
  }

  // Null if there is no baseline to race.
  Json read_baseline_facts() {
    if (!fs::exists(baseline_facts_)) return nullptr;
    try {
      Json facts = Json::parse(std::ifstream(baseline_facts_), refuse_deep_json(baseline_facts_), false);
      if (!facts.is_object() || !facts.value("untuned_task_count", Json()).is_number_integer() ||
          !facts.contains("inputs") || !facts.contains("date") || !facts.contains("model_hash") ||
          (cycles_ && !read_cycle_count(facts.value("accelerator", Json())))) {
        throw InputError({baseline_facts_, "the file is damaged"});
      }
      std::optional<NamedArrays> inputs;
      if (!cycles_) {
        inputs = inputs_for_baseline(inputs_, facts["inputs"],
                                     Library::load(baseline_, target_.threads, model_.options.workers).info());
      } else if (without_names(facts["inputs"]) == without_names(input_types(inputs_))) {
        inputs = inputs_;
      }
      if (!inputs) {
        result_["notes"].push_back("the inputs have other types or shapes than the baseline's");
        return nullptr;
      }
      baseline_inputs_ = std::move(*inputs);
      return facts;
    } catch (const InputError& error) {
      if (accept_) return nullptr;
      throw InputError({error.problem().where, say("the baseline cannot be used: ", error.problem().cause),
                        "replace it with --accept"});
    }
  }

  void write_baseline_facts(const Json& date, const Json& model_hash, const NamedArrays& inputs) const {
    Json facts{{"date", date},
               {"model_hash", model_hash},
               {"inputs", input_types(inputs)},
               {"tuned_task_count", result_["tuned_task_count"]},
               {"untuned_task_count", untuned_tasks_}};
    if (cycles_) facts["accelerator"] = cycle_count_json(*cycles_);
    write_file(baseline_facts_, json_text(facts));
  }

  SpeedVerdict start_baseline() {
    if (baseline_is_lost_) {
      fail_unless_accepted("state",
                           "the baseline of earlier nights is lost, so nothing was compared; restore the "
                           "state, or start again with --accept");
    }
    if (!cycles_) {
      result_["latency_ms"] =
          1e3 * seconds_alone(Library::load(candidate_, target_.threads, model_.options.workers), inputs_);
    }
    return SpeedVerdict::kNew;
  }

  SpeedVerdict compare_with(const Json& facts) {
    result_["baseline_date"] = facts["date"];
    if (facts["model_hash"] != result_["model_hash"]) result_["notes"].push_back("the model file has changed");
    const SpeedVerdict verdict =
        cycles_ ? compare_cycles(*cycles_, read_cycle_count(facts["accelerator"]).value()) : race();
    check_coverage(facts);
    return verdict;
  }

  SpeedVerdict compare_cycles(const CycleCount& now, const CycleCount& before) {
    result_["baseline_cycles"] = before.cycles;
    if (before.cycles > 0) result_["ratio"] = static_cast<double>(now.cycles) / static_cast<double>(before.cycles);
    // Summing in another order may move the last bits.
    if (now.offloaded_mac_share < before.offloaded_mac_share - 1e-12) {
      fail_unless_accepted("offload",
                           concat(100 * now.offloaded_mac_share, "% of multiply-adds are offloaded, down from ",
                                  100 * before.offloaded_mac_share, "%; `tune inspect` says why"));
    }
    if (now.cycles <= before.cycles) return now.cycles < before.cycles ? SpeedVerdict::kFaster : SpeedVerdict::kSame;

    std::string message = concat(cycles_text(now.cycles - before.cycles), " cycles more than the baseline");
    for (const auto& [layer, baseline_cycles] : find_losses(before, now)) {
      result_["slower_kernels"].push_back({{"label", layer.label},
                                           {"node", layer.node},
                                           {"baseline_cycles", baseline_cycles},
                                           {"cycles", layer.cycles}});
      message += blame(layer.label, layer.node, cycles_text(layer.cycles),
                       baseline_cycles > 0 ? cycles_text(baseline_cycles) : "");
    }
    fail_unless_accepted("slower", message);
    return SpeedVerdict::kSlower;
  }

  SpeedVerdict race() {
    const Duel duel{{baseline_, baseline_inputs_}, {candidate_, inputs_}, target_.threads,
                    model_.threshold_percent,      model_.race_time,      model_.options.workers};
    const auto [ratio, rounds, baseline_seconds, candidate_seconds] = race_baseline(duel);
    result_.update({{"latency_ms", 1e3 * candidate_seconds},
                    {"baseline_latency_ms", 1e3 * baseline_seconds},
                    {"ratio", ratio.median},
                    {"ratio_interval", {ratio.low, ratio.high}},
                    {"rounds", rounds}});
    if (map_file(baseline_).text() == map_file(candidate_).text()) {
      result_["notes"].push_back("the library has the same bytes as the baseline");
      return SpeedVerdict::kSame;
    }
    const SpeedVerdict verdict = judge(ratio, model_.threshold_percent);
    if (verdict == SpeedVerdict::kSlower) {
      fail_unless_accepted(
          "slower", concat(fixed(100 * (ratio.median - 1), 1), "% slower than the baseline", blame_kernels(duel)));
    }
    return verdict;
  }

  std::string blame_kernels(const Duel& duel) {
    std::string text;
    for (const auto& [label, node, before, after] : find_losses(duel)) {
      result_["slower_kernels"].push_back(
          {{"label", label}, {"node", node}, {"baseline_ms", 1e3 * before}, {"ms", 1e3 * after}});
      text += blame(label, node, milliseconds_text(1e3 * after), before > 0 ? milliseconds_text(1e3 * before) : "");
    }
    return text;
  }

  void check_coverage(const Json& facts) {
    const std::int64_t before = facts["untuned_task_count"];
    const bool had_none_to_lose = facts.value("tuned_task_count", Json()) == 0;
    if (untuned_tasks_ <= before || had_none_to_lose) return;
    fail_unless_accepted("coverage",
                         concat("the log lacks a record for ", count_of(untuned_tasks_, "task"), ", up from ", before));
  }

  void fail_unless_accepted(std::string_view kind, const std::string& message) {
    if (accept_) {
      result_["notes"].push_back("accepted: " + message);
    } else {
      add_failure(result_, kind, message);
    }
  }

  const SuiteModel& model_;
  Target target_;
  std::string candidate_;
  std::string baseline_;
  std::string baseline_facts_;
  bool accept_;
  bool baseline_is_lost_;
  Json& result_;
  std::optional<Library> repeating_;  // Checked in place of a candidate whose random numbers no reference could match.
  NamedArrays inputs_;
  NamedArrays baseline_inputs_;
  std::int64_t untuned_tasks_ = 0;
  std::optional<CycleCount> cycles_;  // If the target is an accelerator.
  bool has_library_ = true;           // A float model has none for int8 hardware without scales.
};

}  // namespace

void examine(const SuiteModel& model, const fs::path& folder, const NightOptions& options, Json& result) {
  Examination(model, folder, options, result).run();
}

void add_failure(Json& result, std::string_view kind, const std::string& message) {
  result["failures"].push_back({{"kind", kind}, {"message", message}});
}

}  // namespace tilewright
