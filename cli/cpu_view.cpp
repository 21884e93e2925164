#include "cli/cpu_view.h"

#include <algorithm>

#include "measure/race/timing.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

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

void add_profile(const std::vector<StepTime>& kernels, const Peaks& peaks, Printout& out) {
  double total = 0;
  for (const StepTime& kernel : kernels) total += kernel.seconds;
  Json listed = Json::array();
  std::vector<Row> rows;
  for (const StepTime& kernel : kernels) {
    const auto [bound, share, operations, bytes] = roofline_of(kernel, peaks);
    const auto if_known = [&]<typename T>(const T& value) { return bound.empty() ? T() : value; };
    rows.push_back({kernel.label, concat(kernel.calls), fixed(kernel.seconds * 1e3, 3), percent(kernel.seconds / total),
                    if_known(fixed(operations / 1e9, 1)), if_known(fixed(bytes / 1e9, 1)), if_known(percent(share)),
                    bound, kernel.node});
    listed.push_back({{"label", kernel.label},
                      {"node", kernel.node},
                      {"workload", kernel.workload},
                      {"calls", kernel.calls},
                      {"ms", kernel.seconds * 1e3},
                      {"gflops", if_known(Json(operations / 1e9))},
                      {"gb_per_s", if_known(Json(bytes / 1e9))},
                      {"bound", if_known(Json(bound))},
                      {"share_of_peak", if_known(Json(share))}});
  }
  out.add_table({{"Kernel"},
                 {"Calls", true},
                 {"ms", true},
                 {"Time", true},
                 {"GFLOP/s", true},
                 {"GB/s", true},
                 {"Of peak", true},
                 {"Bound"},
                 {"First node"}},
                rows);
  const double gflops = peaks.operations_per_second / 1e9;
  const double from_memory = peaks.bytes_per_second.rbegin()->second / 1e9;
  out.add_line(
      concat("Measured peaks: ", fixed(gflops, 0), " GFLOP/s; ", fixed(peaks.bytes_per_second.begin()->second / 1e9, 0),
             " GB/s from the first cache, down to ", fixed(from_memory, 0), " GB/s from memory"),
      {{"peaks", {{"gflops", gflops}, {"memory_gb_per_s", from_memory}}}, {"kernels", listed}});
}

// Also warms the library up: its first runs page the weights in and wake the threads.
int runs_to_time(const BenchOptions& options, const Library& library, const NamedArrays& inputs) {
  const double first = library.time(inputs).front();
  const auto runs_in = [](Seconds duration, double each, double least) {
    return static_cast<int>(std::clamp<double>(duration.count() / each, least, kMostRuns));
  };
  const double warm = quantile(library.time(inputs, runs_in(Seconds(0.1), first, 1)), 0.5);
  return static_cast<int>(options.runs.value_or(runs_in(options.duration, warm, 5)));
}

class CpuView final : public View {
 public:
  explicit CpuView(Compilation& compilation) : compilation_(compilation) {}

  void add_tuning(const TuneResult& result, Printout& out) override {
    const double default_ms = result.default_cost.amount / 1e6;
    const double tuned_ms = result.tuned_cost.amount / 1e6;
    // The machine's speed drifts during a run, so only the estimated gain carries over to the last race.
    const double estimated_ms = default_ms / result.progress.estimated_gain();
    out.add_line(concat("Default ", milliseconds_text(default_ms), ", tuned ", milliseconds_text(tuned_ms), " (",
                        fixed(tuned_ms > 0 ? default_ms / tuned_ms : 1, 2), "x), ",
                        result.is_raced ? "in a race of the whole model" : "as sums of kernel times"),
                 {{"latency_ms",
                   {{"default", default_ms},
                    {"tuned", tuned_ms},
                    {"estimated", estimated_ms},
                    {"kernels", result.kernel_cost.amount / 1e6}}},
                  {"raced", result.is_raced},
                  {"layout_policy", result.layout_policy}});
  }

  void add_tasks(const Tasks& tasks, Printout& out) override {
    std::vector<Row> rows;
    for (const TaskInfo& task : tasks)
      rows.push_back({task.label, concat(task.count), fixed(task.operations / 1e6, 2),
                      std::string(name_of(task.coverage)), task.node});
    out.add_table({{"Task"}, {"Count", true}, {"MFLOP each", true}, {"Schedule"}, {"First node"}}, rows);
  }

  void add_bench(const BenchOptions& options, Printout& out) override {
    if (!options.trace.empty())
      throw InputError({"--trace", "only an accelerator has a trace", "use --profile for a CPU"});
    const Library library = compilation_.runnable();
    const CpuTarget cpu = compilation_.cpu_running(library);
    const NamedArrays inputs = compilation_.inputs_for(library);
    const int runs = runs_to_time(options, library, inputs);
    const Json latency = latency_fields(library.time(inputs, runs));
    out.add_line(
        concat("median ", milliseconds_text(latency["median"]), ", p90 ", milliseconds_text(latency["p90"]), ", p99 ",
               milliseconds_text(latency["p99"]), " (", count_of(runs, "run"), "; ", Target(cpu)->describe(), ")"),
        {{"latency_ms", latency}, {"runs", runs}, {"target", Target(cpu)->to_json()}});
    if (!options.profile) return;
    const std::vector<StepTime> kernels = kernel_times(library, inputs, std::min(runs, 200));
    add_profile(kernels, compilation_.testbed().measure_peaks(cpu), out);
  }

 private:
  Compilation& compilation_;
};

}  // namespace

std::unique_ptr<View> cpu_view(Compilation& compilation) { return std::make_unique<CpuView>(compilation); }

}  // namespace tilewright
