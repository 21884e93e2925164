#include "cli/cpu_view.h"

#include <algorithm>
#include <format>
#include <functional>
#include <set>

#include "compiler/cpu/limit.h"
#include "compiler/cpu/outlook.h"
#include "compiler/decoder.h"
#include "link/kernel_arithmetics.h"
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

Roofline roofline_of(const StepTime& kernel, const Arithmetic& arithmetic, const Peaks& peaks) {
  if (kernel.workload.empty() || kernel.seconds <= 0) return {};
  const double calls_per_second = static_cast<double>(kernel.calls) / kernel.seconds;
  const double operations = kernel.operations * calls_per_second;
  const double bytes = kernel.bytes * calls_per_second;
  const double compute_share = operations / peaks.operations_per_second.at(factors_of(arithmetic));
  const double memory_share = bytes / peaks.bandwidth_for(kernel.bytes);
  // A kernel that seems to beat memory by far reads only a part of its operands, as a Gather does.
  if (memory_share > 1.5) return {.operations_per_second = operations};
  return {compute_share >= memory_share ? "fma" : "memory", std::max(compute_share, memory_share), operations, bytes};
}

std::string percent(double share) { return fixed(100 * share, 0) + "%"; }

void add_peaks(const Peaks& peaks, Printout& out) {
  std::vector<std::string> rates;
  Json by_factors;
  for (const auto& [factors, operations] : peaks.operations_per_second) {
    rates.push_back(concat(fixed(operations / 1e9, 0), " GFLOP/s in ", factors));
    by_factors[factors] = operations / 1e9;
  }
  const double from_memory = peaks.bytes_per_second.rbegin()->second / 1e9;
  out.add_line(
      concat("Measured peaks: ", join(rates, ", "), "; ", fixed(peaks.bytes_per_second.begin()->second / 1e9, 0),
             " GB/s from the first cache, down to ", fixed(from_memory, 0), " GB/s from memory"),
      {{"peaks",
        {{"gflops", peaks.operations_per_second.at("float32") / 1e9},
         {"gflops_by_factors", by_factors},
         {"memory_gb_per_s", from_memory}}}});
}

void add_kernels(const std::vector<StepTime>& kernels, const Metadata& metadata, const Peaks& peaks, Printout& out) {
  double total = 0;
  for (const StepTime& kernel : kernels) total += kernel.seconds;
  Json listed = Json::array();
  std::vector<Row> rows;
  for (const StepTime& kernel : kernels) {
    const Arithmetic& arithmetic = kernel_arithmetic(metadata, kernel.workload);
    const std::string name(kernel.workload.empty() ? "" : arithmetic.name);
    const auto [bound, share, operations, bytes] = roofline_of(kernel, arithmetic, peaks);
    const auto if_known = [&]<typename T>(const T& value) { return bound.empty() ? T() : value; };
    rows.push_back({kernel.label, concat(kernel.calls), fixed(kernel.seconds * 1e3, 3), percent(kernel.seconds / total),
                    if_known(fixed(operations / 1e9, 1)), if_known(fixed(bytes / 1e9, 1)), if_known(percent(share)),
                    bound, name, kernel.node});
    listed.push_back({{"label", kernel.label},
                      {"node", kernel.node},
                      {"workload", kernel.workload},
                      {"arithmetic", name.empty() ? Json() : Json(name)},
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
                 {"Arithmetic"},
                 {"First node"}},
                rows);
  out.add_fields({{"kernels", listed}});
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

// Empty if a budget is not worth the trouble.
std::string outlook_text(const BudgetOutlook& outlook) {
  constexpr double kLeastGain = 1.1;
  std::vector<std::string> gains;
  if (outlook.in_16_bits >= kLeastGain) gains.push_back(concat("about ", fixed(outlook.in_16_bits, 1), "x in 16 bits"));
  if (outlook.in_8_bits >= kLeastGain * outlook.in_16_bits)
    gains.push_back(concat("up to ", fixed(outlook.in_8_bits, 1), "x in 8 bits"));
  if (gains.empty()) return "";
  return concat("An error budget would probably gain ", join(gains, " and "),
                " on this CPU: add --max-error 1e-2 --calibrate DIR");
}

void describe_limit(const Json& limit, Printout& out) {
  if (limit.is_null()) return;
  out.add_line(concat("By ", limit["basis"] == "race" ? "the log's times" : "estimate", ", the model runs at ",
                      percent(limit["share"]), " of this CPU's limit",
                      limit["furthest"].empty() ? "" : ". Furthest from it:"));
  for (const Json& layer : limit["furthest"]) {
    out.add_line(concat("  ", layer["label"].get<std::string>(), " (", printable(layer["node"].get<std::string>()),
                        "): ", percent(layer["share_of_time"]), " of the time, at ", percent(layer["share_of_limit"])));
  }
}

// What to try after a run that gained nothing, as the rest of a sentence.
std::string advice_for(const Json& summary, Compilation& compilation) {
  constexpr std::int64_t kTrialsForTask = 20;
  const std::int64_t enough = kTrialsForTask * summary["task_count"].get<std::int64_t>();
  const bool was_cut_short = summary["stopped_by"] == "trials" || summary["stopped_by"] == "time";
  if (was_cut_short && summary["trials"] < enough) return concat(" in so few trials; try --trials ", enough);
  const ModelOptions& given = compilation.options().model;
  const bool has_sizes = !given.opt_shapes.empty() || !given.opt_dims.empty() || !given.inputs.empty();
  if (!has_sizes && !compilation.backend().model().typical.front().empty())
    return " at the guessed sizes; give real ones with --opt-shapes, or fix them with --input-shapes";
  return compilation.options().budget ? "; try a larger --max-error, or more --threads"
                                      : "; try --max-error, or more --threads";
}

class CpuView final : public View {
 public:
  explicit CpuView(Compilation& compilation) : compilation_(compilation) {}

  void add_tuning(const Json& summary, Printout& out) override {
    const double default_ms = summary["latency_ms"]["default"];
    const double tuned_ms = summary["latency_ms"]["tuned"];
    out.add_line(concat("Default ", milliseconds_text(default_ms), ", tuned ", milliseconds_text(tuned_ms), " (",
                        fixed(tuned_ms > 0 ? default_ms / tuned_ms : 1, 2), "x), ",
                        summary["raced"].get<bool>() ? "in a race of the whole model" : "as sums of kernel times"));
  }

  void add_build(Printout& out) override { describe_limit(out.fields().at("limit"), out); }

  void add_limit(Printout& out) override {
    const Json limit = limit_fields(compilation_.resolution(), compilation_.testbed().cpu());
    out.add_fields({{"limit", limit}});
    describe_limit(limit, out);
  }

  void add_outlook(const Json& summary, Printout& out) override {
    constexpr double kLeastGain = 1.01;
    if (summary["latency_ms"]["default"] < kLeastGain * summary["latency_ms"]["tuned"].get<double>()) {
      out.add_line("Tuning gained nothing" + advice_for(summary, compilation_));
      describe_limit(summary["limit"], out);
    }
    if (!summary.contains("budget_outlook")) return;
    const Json& gains = summary["budget_outlook"];
    if (const std::string text = outlook_text({gains["in_16_bits"], gains["in_8_bits"]}); !text.empty())
      out.add_line(text);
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
    if (options.prompt || options.generate) return add_generation(options, library, cpu, out);
    const NamedArrays inputs = compilation_.inputs_for(library);
    const int runs = runs_to_time(options, library, inputs);
    const Json latency = latency_fields(library.time(inputs, runs));
    out.add_line(
        concat("median ", milliseconds_text(latency["median"]), ", p90 ", milliseconds_text(latency["p90"]), ", p99 ",
               milliseconds_text(latency["p99"]), " (", count_of(runs, "run"), "; ", Target(cpu)->describe(), ")"),
        {{"latency_ms", latency}, {"runs", runs}, {"target", Target(cpu)->to_json()}});
    if (!options.profile) return;
    const std::vector<StepTime> kernels = kernel_times(library, inputs, std::min(runs, 200));
    const Metadata& metadata = library.info().metadata;
    std::set<std::string> factors;
    for (const StepTime& kernel : kernels) factors.insert(factors_of(kernel_arithmetic(metadata, kernel.workload)));
    const Peaks peaks = compilation_.testbed().measure_peaks(cpu, factors);
    add_kernels(kernels, metadata, peaks, out);
    add_peaks(peaks, out);
  }

 private:
  void add_generation(const BenchOptions& options, const Library& library, const CpuTarget& cpu, Printout& out) const {
    constexpr std::int64_t kUsualTokens = 128;
    if (options.profile || options.runs || !compilation_.options().model.inputs.empty()) {
      throw InputError({"--prompt", "--profile, --runs and --inputs are for one call, and this times many",
                        "choose that call's sizes with --opt-dim instead"});
    }
    const std::int64_t prompt = options.prompt.value_or(kUsualTokens);
    const std::int64_t tokens = options.generate.value_or(kUsualTokens);
    const auto [first, later] = time_generation(library, prompt, tokens, compilation_.options().model.opt_dims);
    const double rate = static_cast<double>(tokens) / std::ranges::fold_left(later, 0.0, std::plus());
    out.add_line(
        std::format("first token after {} ({} tokens, {:.0f} a second), then {:.1f} tokens a second ({} tokens; {})",
                    milliseconds_text(1e3 * first), prompt, static_cast<double>(prompt) / first, rate, tokens,
                    Target(cpu)->describe()),
        {{"prompt_tokens", prompt},
         {"first_token_ms", 1e3 * first},
         {"generated_tokens", tokens},
         {"tokens_per_second", rate},
         {"latency_ms", latency_fields(later)},
         {"target", Target(cpu)->to_json()}});
  }

  Compilation& compilation_;
};

}  // namespace

std::unique_ptr<View> cpu_view(Compilation& compilation) { return std::make_unique<CpuView>(compilation); }

}  // namespace tilewright
