#include "accelerator/emulator/files/report.h"
#include "accelerator/emulator/timing.h"
#include "cli/accelerator/view.h"
#include "compiler/accelerator/backend.h"
#include "compiler/accelerator/cycles.h"
#include "target/accelerator/accelerator.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

// Viewers do not open much more.
constexpr std::int64_t kMostTraceEvents = 400'000;

// Each layer's instructions, as far as its share of the events goes.
std::vector<emulator::TraceEvent> trace_events(const Offload& offload, const Plan& plan, const Json& layers) {
  std::vector<emulator::TraceEvent> events;
  std::int64_t start = 0;
  for (std::size_t layer = 0; const Region& region : offload.regions) {
    for (const Operation& operation : region.operations) {
      emulator::TimingEngine engine(offload.hardware, {.trace_limit = kMostTraceEvents / std::ssize(layers)});
      emit(operation, offload, plan, engine);
      for (emulator::TraceEvent event : engine.trace()) {
        for (std::int64_t* time : {&event.start, &event.free, &event.complete}) *time += start;
        events.push_back(event);
      }
      start += layers[layer++]["cycles"]["tuned"].get<std::int64_t>();
    }
  }
  return events;
}

void save_trace(const std::string& path, const Json& report, std::span<const emulator::TraceEvent> events) {
  std::vector<emulator::TraceSpan> spans;
  for (const Json& layer : report["layers"]) {
    const std::int64_t start = spans.empty() ? 0 : spans.back().end;
    spans.push_back({layer["label"], start, start + layer["cycles"]["tuned"].get<std::int64_t>()});
  }
  emulator::save_chrome_trace(path, *hardware_of(target_from_json(report["accelerator"], path)), events, spans);
}

void add_layers(const Json& report, Printout& out) {
  std::vector<Row> rows;
  for (const Json& layer : report["layers"]) {
    const double cycles = layer["cycles"]["tuned"];
    const auto share = [&](const Json& part) { return fixed(100 * part.get<double>() / cycles, 0) + "%"; };
    std::vector<std::string> stalls;
    for (const auto& [cause, stalled] : layer["stalls"].items()) {
      if (stalled.get<double>() >= 0.01 * cycles) stalls.push_back(concat(cause, " ", share(stalled)));
    }
    rows.push_back({layer["label"], grouped(layer["cycles"]["tuned"]),
                    fixed(100 * layer["utilisation"].get<double>(), 0) + "%", share(layer["busy"]["load"]),
                    share(layer["busy"]["execute"]), share(layer["busy"]["store"]), join(stalls, ", "), layer["node"]});
  }
  out.add_table({{"Layer"},
                 {"Cycles", true},
                 {"Utilisation", true},
                 {"Load", true},
                 {"Execute", true},
                 {"Store", true},
                 {"Stalls"},
                 {"First node"}},
                rows);
  out.add_line(overlap_text(report));
  out.add_line(target_from_json(report["accelerator"], "")->describe());
  out.add_line(cycles_summary(report), report);
}

void add_times(Compilation& compilation, const Library& library, const BenchOptions& bench, Printout& out) {
  const NamedArrays inputs = compilation.inputs_for(library);
  const std::string& device = compilation.testbed().device();
  if (!device.empty()) library.time(inputs);  // The first run opens the device and copies the weights.
  std::vector<double> cpu;
  std::vector<double> regions;
  std::vector<double> whole;
  const auto end = std::chrono::steady_clock::now() + bench.duration;
  while (bench.runs ? std::ssize(whole) < *bench.runs : whole.empty() || std::chrono::steady_clock::now() < end) {
    cpu.push_back(0);
    regions.push_back(0);
    for (const StepTime& step : library.profile(inputs).steps)
      (step.label == kRegionLabel ? regions : cpu).back() += step.seconds;
    whole.push_back(cpu.back() + regions.back());
  }
  Json times{{"cpu_ms", latency_fields(cpu)},
             {"latency_ms", latency_fields(whole)},
             {"runs", whole.size()},
             {"target", Target(compilation.cpu_running(library))->to_json()}};
  if (!device.empty()) times["device"] = {{"name", device}, {"regions_ms", latency_fields(regions)}};
  out.add_line(concat("Measured on ", compilation.options().machine.workers.empty() ? "this machine" : "the worker",
                      ": the CPU's part takes ", milliseconds_text(times["cpu_ms"]["median"]), ", and a run with the ",
                      device.empty() ? "emulator " : concat("device '", device, "' "),
                      milliseconds_text(times["latency_ms"]["median"]), " (medians of ",
                      count_of(std::ssize(whole), "run"), ")"),
               times);
}

}  // namespace

void add_cycle_bench(Compilation& compilation, const BenchOptions& options, Printout& out) {
  const AcceleratorBackend* backend = compilation.is_library() ? nullptr : as_accelerator(compilation.backend());
  std::optional<Library> library;
  if (backend != nullptr && backend->obstacle_to_building()) {
    note("without --calibrate or --scales the model cannot run, so the CPU's part is not measured");
  } else if (backend != nullptr && !compilation.testbed().is_runnable()) {
    note("without a --worker the host's code cannot run, so the CPU's part is not measured");
  } else {
    library = compilation.runnable();
  }
  const Json report = library ? cycle_report_of(library->info()).value()
                              : cycle_report(backend->partition(), compilation.resolution().plan);
  if (!options.trace.empty()) {
    std::vector<emulator::TraceEvent> events;
    if (backend != nullptr)
      events = trace_events(backend->partition(), compilation.resolution().plan, report["layers"]);
    save_trace(options.trace, report, events);
  }
  add_layers(report, out);
  if (library) add_times(compilation, *library, options, out);
}

}  // namespace tilewright
