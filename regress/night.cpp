#include "regress/night.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "database/log.h"
#include "regress/examination.h"
#include "regress/isolation.h"
#include "regress/state.h"
#include "support/files.h"
#include "support/json.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr auto kNoMachine = "unknown";  // No worker could be reached.

// Times compare only on one model of CPU, and with one target. Exact costs are the same on any.
std::string machine_name(const Testbed& testbed, const fs::path& state) {
  const auto name_for = [&](const Target& target) {
    return concat(target->has_exact_costs() ? "emulated" : testbed.machine().cpu, "-", target.key());
  };
  // A machine keeps the baselines that it got when an earlier release described it with fewer features.
  for (const Target& earlier : testbed.target()->earlier_editions()) {
    if (fs::exists(state / name_for(earlier))) return name_for(earlier);
  }
  return name_for(testbed.target());
}

std::string tune_further(SuiteModel model, const NightOptions& options) {
  if (!model.options.budget)
    model.options.calibrate = model.options.accelerator.scales = "";  // Tuning needs no scales.
  Compiler compiler(model.path, model.options);
  options.tune(compiler, model.tuning);
  return "";
}

void export_log(const SuiteModel& model, Json& result) {
  if (model.exported_log.empty() || !fs::exists(model.options.log)) return;
  write_file(model.exported_log, Log::open_to_read(model.options.log).to_json_lines());
  result["exported_log"] = model.exported_log;
}

}  // namespace

Json run_night(const SuiteModel& model, const NightOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const fs::path state = options.state;
  // Workers come with threads, which a process that forks must not have. So each isolated part starts its own.
  std::string machine = kNoMachine;
  const auto folder = [&] { return state / machine / file_name_for(model.name); };

  const Stamp stamp = Stamp::now();
  Json result{{"name", model.name},        {"date", stamp.date},     {"tool", stamp.tool},
              {"machine", machine},        {"verdict", nullptr},     {"passed", false},
              {"failures", Json::array()}, {"notes", Json::array()}, {"slower_kernels", Json::array()},
              {"baseline_updated", false}};
  try {
    machine = run_isolated([&] { return machine_name(Testbed(model.options.machine, model.options.on_note), state); },
                           options.wording);
    result["machine"] = machine;
    fs::create_directories(folder());
    if (model.tuning.trials != 0) run_isolated([&] { return tune_further(model, options); }, options.wording);
    export_log(model, result);
    const auto examined = [&] {
      Compilation compilation(model.path, model.options);
      compilation.testbed().require_runnable();
      if (machine_name(compilation.testbed(), state) != machine)
        throw InputError({"worker", "the workers are now on another kind of machine", "name like machines only"});
      examine(model, compilation, folder(), options, result);
      return json_text(result);
    };
    result = Json::parse(run_isolated(examined, options.wording));
  } catch (const InputError& error) {
    add_failure(result, "build", error.message().text(options.wording));
  }
  // The state is copied from night to night, so it keeps only the baseline's weights.
  fs::remove(folder() / "latest.so");
  fs::remove(folder() / "latest.h");
  result["passed"] = result["failures"].empty();
  result["seconds"] = Seconds(std::chrono::steady_clock::now() - start).count();
  result = Json::parse(json_text(result));  // From here on, all of its text is UTF-8.
  if (machine != kNoMachine) append_to_history(state / machine, result);
  return result;
}

}  // namespace tilewright
