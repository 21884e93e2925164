#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/progress.h"
#include "compiler/accelerator/backend.h"
#include "compiler/accelerator/cycles.h"
#include "compiler/compilation.h"
#include "measure/interrupt.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

struct SweepCommand {
  SharedOptions shared;
  std::vector<std::string> hardware;
  std::int64_t trials = 1000;
};

Json tune_for(Compiler& compiler, std::int64_t trials) {
  Compilation& compilation = compiler.compilation();
  const std::string& hardware = compilation.options().machine.target;
  ProgressDisplay display(trials);
  display.print_line(
      concat(hardware, ": ", partition_text(as_accelerator(compilation.float32_backend())->partition())));
  const TuneResult result = compiler.tune({.trials = trials, .observer = display.observer(), .tunes_host = false});
  Json row{{"hardware", hardware}, {"trials", result.progress.trials}};
  // Under a budget, tuning has chosen another partition.
  row.update(cycle_report(as_accelerator(compilation.backend())->partition(), compilation.resolution().plan));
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
                    grouped(row["cycles"]["default"]), grouped(row["cycles"]["tuned"]),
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
  for (const std::string& hardware : command.hardware) guard.uses("", {.machine = {.target = hardware}});
  guard.check();
  // A mistake in the last file should not wait for the others' trials.
  std::vector<Compiler> designs;
  for (const std::string& hardware : command.hardware) {
    CompilerOptions options = command.shared.compiler;
    options.machine.target = hardware;
    if (as_accelerator(designs.emplace_back(command.shared.model, options).compilation().float32_backend()) == nullptr)
      throw InputError({hardware, "this is a CPU, and a sweep compares accelerators",
                        "name a preset such as gemmini16, or a hardware file"});
  }
  catch_interrupts();
  Json results = Json::array();
  try {
    for (Compiler& design : designs) results.push_back(tune_for(design, command.trials));
  } catch (const Interrupted&) {
    note(concat("interrupted; the trials so far are kept in ", command.shared.compiler.log));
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
