#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/accelerator.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/subject.h"
#include "cli/timing.h"
#include "cli/workers.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::int64_t kLeastRuns = 5;
constexpr std::int64_t kMostRuns = 10'000'000;

struct BenchCommand {
  SharedOptions shared;
  std::optional<std::int64_t> runs;
  Seconds duration{1};
  bool profile = false;
  std::string trace;
};

// How near a kernel comes to whichever peak limits it.
struct Roofline {
  std::string bound;  // Empty for a routine, whose work is not known.
  double share = 0;
  double operations_per_second = 0;
  double bytes_per_second = 0;
};

Roofline roofline_of(const StepTime& kernel, const Peaks& peaks) {
  if (kernel.workload.empty() || kernel.seconds <= 0) return {};
  const double calls_per_second = static_cast<double>(kernel.calls) / kernel.seconds;
  const double operations = kernel.operations * calls_per_second;
  const double bytes = kernel.bytes * calls_per_second;
  const double compute_share = operations / peaks.operations_per_second;
  const double memory_share = bytes / peaks.bandwidth_for(kernel.bytes);
  // A kernel that seems to beat memory by far reads only a part of its operands, as a Gather does.
  if (memory_share > 1.5) return {.operations_per_second = operations};
  return {compute_share >= memory_share ? "fma" : "memory", std::max(compute_share, memory_share), operations, bytes};
}

std::string percent(double share) { return fixed(100 * share, 0) + "%"; }

void print_profile(const std::vector<StepTime>& kernels, const Peaks& peaks) {
  double total = 0;
  for (const StepTime& kernel : kernels) total += kernel.seconds;
  std::vector<Row> rows;
  for (const StepTime& kernel : kernels) {
    const Roofline roofline = roofline_of(kernel, peaks);
    const auto if_known = [&](const std::string& text) { return roofline.bound.empty() ? "" : text; };
    rows.push_back({kernel.label, concat(kernel.calls), fixed(kernel.seconds * 1e3, 3), percent(kernel.seconds / total),
                    if_known(fixed(roofline.operations_per_second / 1e9, 1)),
                    if_known(fixed(roofline.bytes_per_second / 1e9, 1)), if_known(percent(roofline.share)),
                    roofline.bound, kernel.node});
  }
  std::cout << "\n";
  print_table({{"Kernel"},
               {"Calls", true},
               {"ms", true},
               {"Time", true},
               {"GFLOP/s", true},
               {"GB/s", true},
               {"Of peak", true},
               {"Bound"},
               {"First node"}},
              rows);
  std::cout << "\nMeasured peaks: " << fixed(peaks.operations_per_second / 1e9, 0) << " GFLOP/s; "
            << fixed(peaks.bytes_per_second.begin()->second / 1e9, 0) << " GB/s from the first cache, down to "
            << fixed(peaks.bytes_per_second.rbegin()->second / 1e9, 0) << " GB/s from memory\n";
}

void add_profile_fields(Json& json, const std::vector<StepTime>& kernels, const Peaks& peaks) {
  json["peaks"] = {{"gflops", peaks.operations_per_second / 1e9},
                   {"memory_gb_per_s", peaks.bytes_per_second.rbegin()->second / 1e9}};
  json["kernels"] = Json::array();
  for (const StepTime& kernel : kernels) {
    const Roofline roofline = roofline_of(kernel, peaks);
    const auto if_known = [&](const Json& value) { return roofline.bound.empty() ? Json() : value; };
    json["kernels"].push_back({{"label", kernel.label},
                               {"node", kernel.node},
                               {"workload", kernel.workload},
                               {"calls", kernel.calls},
                               {"ms", kernel.seconds * 1e3},
                               {"gflops", if_known(roofline.operations_per_second / 1e9)},
                               {"gb_per_s", if_known(roofline.bytes_per_second / 1e9)},
                               {"bound", if_known(roofline.bound)},
                               {"share_of_peak", if_known(roofline.share)}});
  }
}

// Also warms the library up: its first runs page the weights in and wake the threads.
int runs_to_time(const BenchCommand& command, const Library& library, const NamedArrays& inputs) {
  const double first = library.time(inputs).front();
  const auto runs_in = [](Seconds duration, double each, double least) {
    return static_cast<int>(std::clamp<double>(duration.count() / each, least, kMostRuns));
  };
  const double warm = quantile(library.time(inputs, runs_in(Seconds(0.1), first, 1)), 0.5);
  return static_cast<int>(command.runs.value_or(runs_in(command.duration, warm, kLeastRuns)));
}

ExitStatus bench(const BenchCommand& command) {
  OutputGuard(command.shared).writes("--trace", command.trace).check();
  const SharedOptions options = with_workers(command.shared);
  if (bench_cycles(options, {command.runs, command.duration.count(), command.trace})) return ExitStatus::kDone;
  if (!command.trace.empty())
    throw InputError({"--trace", "only an accelerator has a trace", "use --profile for a CPU"});
  const Subject subject = open_subject(options);
  const NamedArrays inputs = inputs_for(subject, options);
  const int runs = runs_to_time(command, subject.library, inputs);
  const std::vector<double> seconds = subject.library.time(inputs, runs);
  const auto milliseconds = [&](double share) { return 1e3 * quantile(seconds, share); };

  std::vector<StepTime> kernels;
  Peaks peaks;
  if (command.profile) {
    kernels = kernel_times(subject.library, inputs, std::min(runs, 200));
    peaks = peaks_at_hand(subject.target, options);
  }
  if (command.shared.json) {
    Json json{{"latency_ms",
               {{"median", milliseconds(0.5)},
                {"p90", milliseconds(0.9)},
                {"p99", milliseconds(0.99)},
                {"min", milliseconds(0)}}},
              {"runs", runs},
              {"target", target_to_json(subject.target)}};
    if (command.profile) add_profile_fields(json, kernels, peaks);
    print_json(json);
  } else {
    std::cout << "median " << milliseconds_text(milliseconds(0.5)) << ", p90 " << milliseconds_text(milliseconds(0.9))
              << ", p99 " << milliseconds_text(milliseconds(0.99)) << " (" << count_of(runs, "run") << "; "
              << describe(subject.target) << ")\n";
    if (command.profile) print_profile(kernels, peaks);
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_bench_command(Command program) {
  const Command command = program.subcommand({
      .name = "bench",
      .summary = "Measure latency and the time of each kernel, or count an accelerator's cycles",
      .examples = {"tune bench model.so", "tune bench model.onnx --threads 1 --profile"},
  });
  auto& state = command.state<BenchCommand>();
  add_shared_options(command, state.shared, {Shared::kModelOrLibrary});
  command.flag("--profile", state.profile, "List each kernel's time and its share of the FMA or memory peak");
  command.option("--trace", "FILE", state.trace, "Accelerators: write a Chrome trace");
  command.option("--duration", "TIME", state.duration, "How long to measure");
  command.option("--runs", "N", state.runs, "Measure this many runs instead", {.least = 1, .most = kMostRuns});
  add_shared_options(command, state.shared,
                     {Shared::kInputs, Shared::kSeed, Shared::kDb, Shared::kTarget, Shared::kWorkers, Shared::kJson});
  command.on_run([&state] { return bench(state); });
}

}  // namespace tilewright
