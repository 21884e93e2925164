#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/accelerator.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/progress.h"
#include "cli/subject.h"
#include "compiler/accelerated.h"
#include "measure/interrupt.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

struct SweepCommand {
  SharedOptions shared;
  std::vector<std::string> hardware;
  std::int64_t trials = 1000;
};

Json tune_for(const SharedOptions& options, const Model& model, const Log& log, std::int64_t trials) {
  const Target target = chosen_target(options);
  ProgressDisplay display(trials);
  display.print_line(concat(options.target, ": ", partition_text(*model.offload)));
  const TuneResult result = tune(
      model, target, log, {.trials = trials, .seed = static_cast<std::uint64_t>(options.seed)}, display.observer());
  Json row{{"hardware", options.target}, {"trials", result.progress.trials}};
  row.update(cycle_report(*model.offload, resolve(model, log, target).recipe));
  row.erase("layers");
  return row;
}

void print(const Json& results) {
  std::vector<Row> rows;
  for (const Json& row : results) {
    const Json& hardware = row["accelerator"];
    rows.push_back({row["hardware"], hardware["dim"].dump(),
                    hardware["scratchpad_kib"].dump() + "+" + hardware["accumulator_kib"].dump(),
                    fixed(100 * row["offloaded_mac_share"].get<double>(), 1) + "%", row["region_count"].dump(),
                    cycles_text(row["cycles"]["default"]), cycles_text(row["cycles"]["tuned"]),
                    fixed(100 * row["utilisation"].get<double>(), 0) + "%", row["timing_status"]});
  }
  print_table({{"Hardware"},
               {"D", true},
               {"KiB", true},
               {"Offloaded", true},
               {"Regions", true},
               {"Baseline cycles", true},
               {"Tuned cycles", true},
               {"Utilisation", true},
               {"Timing"}},
              rows);
}

ExitStatus sweep(const SweepCommand& command) {
  OutputGuard guard(command.shared);
  for (const std::string& hardware : command.hardware) guard.uses({.db = "", .target = hardware});
  guard.check();
  // A mistake in the last file should not wait for the others' trials.
  std::vector<std::pair<SharedOptions, Model>> designs;
  for (const std::string& hardware : command.hardware) {
    SharedOptions options = command.shared;
    options.target = hardware;
    if (!chosen_target(options).is_accelerator())
      throw InputError({hardware, "this is a CPU, and a sweep compares accelerators",
                        "name a preset such as gemmini16, or a hardware file"});
    designs.emplace_back(options, chosen_model(options, Purpose::kPlanning));
  }
  const Log log = Log::open_to_write(command.shared.db);
  catch_interrupts();
  Json results = Json::array();
  try {
    for (const auto& [options, model] : designs) results.push_back(tune_for(options, model, log, command.trials));
  } catch (const Interrupted&) {
    note(concat("interrupted; the trials so far are kept in ", command.shared.db));
    return ExitStatus::kInterrupted;
  }
  if (command.shared.json) {
    print_json({{"results", results}});
  } else {
    print(results);
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_sweep_command(Command program) {
  const Command command = program.subcommand({
      .name = "sweep",
      .summary = "Tune a model for several accelerators, and tabulate the cycles",
      .examples = {"tune sweep model.onnx gemmini16 gemmini32 wide-bus.json --trials 500"},
  });
  auto& state = command.state<SweepCommand>();
  add_shared_options(command, state.shared, {Shared::kModel});
  command.option("HARDWARE", "T", state.hardware, "Accelerator presets and hardware files").required();
  command.option("--trials", "N", state.trials, "New measurements to make for each");
  add_shared_options(command, state.shared, {Shared::kDb, Shared::kSeed, Shared::kJson});
  command.on_run([&state] { return sweep(state); });
}

}  // namespace tilewright
