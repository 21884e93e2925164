#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/accelerator.h"
#include "cli/commands.h"
#include "cli/cost_model_option.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/progress.h"
#include "cli/subject.h"
#include "cli/workers.h"
#include "compiler/accelerated.h"
#include "measure/interrupt.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

struct TuneCommand {
  SharedOptions shared;
  std::optional<std::int64_t> trials;
  std::optional<Seconds> time_budget;
  Seconds timeout = RunnerOptions{}.timeout;
  std::string strategy = "guided";
  std::string cost_model;
  std::string output;
  BuildOptions build;
};

struct StopText {
  std::string_view name;
  std::string_view remark;
};

// By StopReason.
constexpr std::array<StopText, 4> kStopTexts{{{"trials", ""},
                                              {"time", ""},
                                              {"no-gain", "; more are unlikely to gain 1%"},
                                              {"exhausted", "; no schedule is left to try"}}};

void print_result(const TuneCommand& command, const Model& model, const TuneResult& result,
                  const Resolution& resolution, double seconds) {
  const TuneProgress& progress = result.progress;
  const auto& selection = result.selection;
  const double default_ms =
      selection ? static_cast<double>(selection->default_nanoseconds) / 1e6 : progress.default_seconds * 1e3;
  // The machine's speed drifts during a run, so only the estimated gain carries over to the last race.
  const double estimated_ms = default_ms / progress.estimated_gain();
  const double tuned_ms = selection ? static_cast<double>(selection->tuned_nanoseconds) / 1e6 : estimated_ms;
  const StopText& stop = kStopTexts[std::to_underlying(result.stop_reason)];
  const auto cycles = model.offload ? cycle_report(*model.offload, resolution.recipe) : nlohmann::ordered_json();
  if (command.shared.json) {
    nlohmann::ordered_json json{{"trials", progress.trials},
                                {"failed_trials", progress.failed_trials},
                                {"seconds", seconds},
                                {"stopped_by", stop.name}};
    if (model.offload) {
      json.update(cycles);
    } else {
      json.update({{"latency_ms",
                    {{"default", default_ms},
                     {"tuned", tuned_ms},
                     {"estimated", estimated_ms},
                     {"kernels", result.kernel_seconds * 1e3}}},
                   {"raced", selection.has_value()},
                   {"layout_policy", name_of(resolution.recipe.layout_policy)}});
    }
    add_coverage_fields(json, resolution);
    if (!command.output.empty()) json["library"] = command.output;
    print_json(json);
    return;
  }
  std::cout << count_of(progress.trials, "trial") << " (" << progress.failed_trials << " failed) in "
            << duration_text(seconds) << stop.remark << "\n";
  if (model.offload) {
    std::cout << partition_text(*model.offload) << "\n" << cycles_summary(cycles) << "\n";
  } else {
    std::cout << "Default " << milliseconds_text(default_ms) << ", tuned " << milliseconds_text(tuned_ms) << " ("
              << fixed(tuned_ms > 0 ? default_ms / tuned_ms : 1, 2) << "x), "
              << (selection ? "in a race of the whole model" : "as sums of kernel times") << "\n";
  }
  std::cout << "Log " << command.shared.db << ": " << coverage_text(resolution) << "\n";
  if (!command.output.empty()) std::cout << "Wrote " << command.output << "\n";
}

// If every kernel did its arithmetic directly at the float32 peak, or moved its operands at the speed of their cache.
double seconds_at_the_peaks(const Resolution& resolution, const Peaks& peaks) {
  double seconds = 0;
  for (const ResolvedWorkload& resolved : resolution.workloads) {
    const Workload& workload = resolved.use.workload;
    seconds += resolved.use.count * std::max(workload.operations() / peaks.operations_per_second,
                                             workload.bytes() / peaks.bandwidth_for(workload.bytes()));
  }
  return seconds;
}

void tune_and_build(const TuneCommand& command, ProgressDisplay& display) {
  if (command.timeout <= Seconds{})
    throw InputError({"--timeout", "no kernel can run in no time", "try --timeout 10s"});
  if (!command.output.empty()) check_destination(command.output, command.build);
  OutputGuard(command.shared)
      .reads(command.cost_model == "none" ? "" : command.cost_model, "the cost model")
      .writes_library(command.output, command.shared)
      .check();
  const SharedOptions shared =
      with_workers(command.shared, RunnerOptions{.timeout = command.timeout, .on_news = display.observer().on_warning});
  // Time in a queue is not spent from the budget.
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] { return Seconds(std::chrono::steady_clock::now() - start); };
  const Target target = chosen_target(shared);
  require_runnable(target, shared);
  if (shared.workers) display.print_line("Tuning for the worker's " + describe(target));
  if (target.threads > cores_at_hand(shared)) {
    note(concat("tuning for ", target.threads, " threads on ", count_of(cores_at_hand(shared), "core"),
                " gives misleading times"));
  }
  const Model model = chosen_model(shared, command.output.empty() ? Purpose::kPlanning : Purpose::kRunning);
  if (!command.output.empty()) require_scales(model);
  const CostModel cost_model = target.is_accelerator() ? CostModel() : chosen_cost_model(command.cost_model);
  const Log log = Log::open_to_write(shared.db);

  catch_interrupts();
  const TuneOptions options{
      .trials = command.trials,
      .seconds = command.time_budget.transform([&](Seconds budget) { return (budget - elapsed()).count(); }),
      .strategy = command.strategy == "random" ? Strategy::kRandom : Strategy::kGuided,
      .cost_model = cost_model,
      .seed = static_cast<std::uint64_t>(shared.seed),
      .workers = shared.workers,
      .timeout = command.timeout};
  const TuneResult result = tune(model, target, log, options, display.observer());

  const Resolution resolution = resolve(model, log, target);
  stop_if_interrupted();
  if (result.stop_reason == StopReason::kNoGain && !target.is_accelerator()) {
    note(concat("at the machine's peak rates the model would take ",
                milliseconds_text(1e3 * seconds_at_the_peaks(resolution, peaks_at_hand(target, shared))),
                "; only 8-bit, Winograd and paired kernels can beat those"));
  }
  if (!command.output.empty()) {
    build_library(model, resolution.recipe, target, command.output, command.build);
    save_scales_beside(command.output, model, shared);
  }
  print_result(command, model, result, resolution, elapsed().count());
}

ExitStatus run(const TuneCommand& command) {
  ProgressDisplay display(command.trials);
  try {
    tune_and_build(command, display);
    return ExitStatus::kDone;
  } catch (const std::exception&) {
    // Ctrl-C also reaches the linker, whose failure may be what arrives here.
    if (!was_interrupted()) throw;
  }
  display.print_line(concat("Interrupted after ", count_of(display.latest().trials, "trial"), ", all kept in ",
                            command.shared.db, "."));
  display.print_line("Run the same command to continue, or with --trials 0 to finish with what there is.");
  return ExitStatus::kInterrupted;
}

}  // namespace

void add_tune_command(Command program) {
  const Command command = program.subcommand({
      .name = "tune",
      .summary = "Search for fast kernels and log them; the word 'tune' may be left out",
      .examples = {"tune model.onnx --trials 2000 -o model.so", "tune model.onnx --time-budget 10m --threads 4",
                   "tune model.onnx --worker 'srun --exclusive tune worker' --workers 8",
                   "tune model.onnx --opt-shapes ids:1x32 --opt-shapes ids:1x256"},
  });
  auto& state = command.state<TuneCommand>();
  add_shared_options(command, state.shared, {Shared::kModel});
  command.option("--trials", "N", state.trials,
                 "New measurements to make; with no limit, stop when they no longer pay");
  command.option("--time-budget", "TIME", state.time_budget, "How long to take, such as 90s or 10m");
  command.option("-o,--output", "OUT.so", state.output, "Also build this library, and OUT.h beside it");
  command.option("--name", "NAME", state.build.name, "The prefix of the library's symbols");
  command.option("--strategy", "NAME", state.strategy, "'random' samples the same space with no cost model")
      .one_of({"guided", "random"});
  add_cost_model_option(command, state.cost_model);
  command.option("--timeout", "TIME", state.timeout, "The limit for one run of a candidate");
  add_shared_options(command, state.shared,
                     {Shared::kInputs, Shared::kDb, Shared::kTarget, Shared::kWorkers, Shared::kSeed, Shared::kJson});
  command.on_run([&state] { return run(state); });
}

}  // namespace tilewright
