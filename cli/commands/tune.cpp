#include <algorithm>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output_guard.h"
#include "cli/progress.h"
#include "cli/view.h"
#include "cli/wording.h"
#include "compiler/outputs.h"
#include "compiler/summary.h"
#include "measure/interrupt.h"

namespace tilewright {
namespace {

struct TuneCommand {
  SharedOptions shared;
  TuneOptions tuning;
  std::string strategy = "guided";
  std::string output;
  BuildOptions build;
};

std::string_view remark_on(StopReason reason) {
  if (reason == StopReason::kNoGain) return "; more are unlikely to gain 1%";
  return reason == StopReason::kExhausted ? "; no schedule is left to try" : "";
}

void add_gain(const BudgetResult& result, const Cost& tuned, Printout& out) {
  const std::string shares = result.arithmetic.empty() ? "" : "; multiply-adds: " + shares_text(result.arithmetic);
  const double float32 = result.float32_cost.amount;
  out.add_line(concat("Float32 ", cost_text(result.float32_cost), ", so the budget gains ",
                      fixed(tuned.amount > 0 ? float32 / tuned.amount : 1, 2), "x", shares));
}

void tune_and_build(const TuneCommand& command, ProgressDisplay& display) {
  const SharedOptions& shared = command.shared;
  const bool builds = !command.output.empty();
  if (builds) check_destination(command.output, command.build);
  OutputGuard(shared)
      .reads(command.tuning.cost_model == "none" ? "" : command.tuning.cost_model, "the cost model")
      .writes_library(command.output, shared.compiler)
      .check();
  CompilerOptions options = shared.compiler;
  options.on_note = [&](const Message& message) { display.print_line("note: " + worded(message)); };
  // The library is for the target that has just been tuned, whatever else the log holds.
  if (options.machine.target.empty()) options.machine.target = "host";
  Compiler compiler(shared.model, options);
  compiler.compilation().testbed().require_tunable();
  const auto start = std::chrono::steady_clock::now();  // Time in a worker's queue is not spent from the budget.
  const auto elapsed = [&] { return Seconds(std::chrono::steady_clock::now() - start); };
  builds ? compiler.check_build(command.output, command.build) : void(compiler.compilation().float32_backend());

  TuneOptions tuning = command.tuning;
  tuning.strategy = command.strategy == "random" ? Strategy::kRandom : Strategy::kGuided;
  tuning.observer = display.observer();
  if (tuning.time_budget) *tuning.time_budget -= elapsed();
  catch_interrupts();
  const TuneResult result = compiler.tune(tuning);
  if (builds) compiler.build(command.output, command.build);

  const TuneProgress& progress = result.progress;
  const nlohmann::ordered_json summary = tuning_summary(compiler.compilation(), result, elapsed(), command.output);
  Printout out;
  out.add_fields(summary);
  out.add_line(concat(count_of(progress.trials, "trial"), " (", progress.failed_trials, " failed) in ",
                      duration_text(summary["seconds"]), remark_on(result.stop_reason)));
  view_of(compiler.compilation())->add_tuning(summary, out);
  if (result.budget && compiler.compilation().backend().races_builds())
    add_gain(*result.budget, result.tuned_cost, out);
  if (result.budget) add_budget(result.budget->budget, result.budget->error, out);
  out.add_line(concat("Log ", options.log, ": ", coverage_text(result.tasks)));
  if (builds) out.add_line("Wrote " + command.output);
  view_of(compiler.compilation())->add_outlook(summary, out);
  out.print(shared.json);
}

ExitStatus run(const TuneCommand& command) {
  ProgressDisplay display(command.tuning.trials);
  try {
    tune_and_build(command, display);
    return ExitStatus::kDone;
  } catch (const std::exception&) {
    // Ctrl-C also reaches the linker, whose failure may be what arrives here.
    if (!was_interrupted()) throw;
  }
  display.print_line(concat("Interrupted after ", count_of(display.latest().trials, "trial"), ", all kept in ",
                            command.shared.compiler.log, "."));
  display.print_line("Run the same command to continue, or with --trials 0 to finish with what there is.");
  return ExitStatus::kInterrupted;
}

}  // namespace

void add_tune_command(Command program) {
  const Command command = program.subcommand({
      .name = "tune",
      .summary = "Search for fast kernels and log them; the word 'tune' may be left out",
      .examples = {"tune model.onnx --trials 2000 -o model.so", "tune model.onnx --time-budget 10m --threads 4",
                   "tune model.onnx --trials 2000 --max-error 1e-2 --calibrate samples -o model.so",
                   "tune model.onnx --worker 'srun --exclusive tune worker' --workers 8",
                   "tune model.onnx --opt-shapes ids:1x32 --opt-shapes ids:1x256"},
  });
  auto& state = command.state<TuneCommand>();
  add_shared_options(command, state.shared, {Shared::kModel});
  command.option("--trials", "N", state.tuning.trials,
                 "New measurements to make; with no limit, stop when they no longer pay");
  command.option("--time-budget", "TIME", state.tuning.time_budget, "How long to take, such as 90s or 10m");
  command.option("-o,--output", "OUT.so", state.output, "Also build this library, and OUT.h beside it");
  command.option("--name", "NAME", state.build.name, "The prefix of the library's symbols");
  command.option("--strategy", "NAME", state.strategy, "'random' samples the same space with no cost model")
      .one_of({"guided", "random"});
  add_cost_model_option(command, state.tuning.cost_model);
  command.option("--timeout", "TIME", state.shared.compiler.machine.timeout, "The limit for one run of a candidate");
  add_shared_options(command, state.shared,
                     {Shared::kInputs, Shared::kDb, Shared::kTarget, Shared::kWorkers, Shared::kSeed, Shared::kJson});
  command.on_run([&state] { return run(state); });
}

}  // namespace tilewright
