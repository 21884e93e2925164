#include "regress/night.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/workers.h"
#include "codegen/codegen.h"
#include "database/log.h"
#include "measure/runner.h"
#include "regress/examination.h"
#include "regress/isolation.h"
#include "regress/state.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr auto kNoMachine = "unknown";  // No worker could be reached.

// Times compare only on one model of CPU, and with one target. Cycles are the same on any.
std::string machine_name(const SharedOptions& options) {
  const Target target = chosen_target(options);
  if (target.is_accelerator()) return concat("emulated-", target_key(target));
  const std::string cpu = (options.workers ? options.workers->hello().machine : this_machine(host_cpu_name())).cpu;
  return concat(cpu, "-", target_key(target));
}

void tune_further(const SuiteModel& model) {
  std::vector<std::string> arguments{"tune", "--db", model.options.db};
  arguments.append_range(model.tuning_arguments);
  run_isolated([&] {
    if (run_command_line(arguments, add_tune_command) == ExitStatus::kDone) return "";
    throw InputError({.cause = "tuning did not finish"});
  });
}

void export_log(const SuiteModel& model, Json& result) {
  if (model.exported_log.empty() || !fs::exists(model.options.db)) return;
  write_file(model.exported_log, Log::open_to_read(model.options.db).to_json_lines());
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
    machine = run_isolated([&] { return machine_name(with_workers(model.options)); });
    result["machine"] = machine;
    fs::create_directories(folder());
    if (model.options.worker_commands.empty()) require_runnable(chosen_target(model.options), model.options);
    if (model.tunes) tune_further(model);
    export_log(model, result);
    result = Json::parse(run_isolated([&] {
      SuiteModel started = model;
      started.options = with_workers(model.options);
      if (machine_name(started.options) != machine)
        throw InputError({"worker", "the workers are now on another kind of machine", "name like machines only"});
      examine(started, folder(), options, result);
      return json_text(result);
    }));
  } catch (const InputError& error) {
    add_failure(result, "build", error.what());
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
