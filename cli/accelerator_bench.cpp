// An accelerator's cycles are counted and the CPU's time is measured, so the two are shown apart and never added.
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "accelerator/emulator/files/report.h"
#include "cli/accelerator.h"
#include "cli/output.h"
#include "cli/subject.h"
#include "cli/timing.h"
#include "compiler/accelerated.h"
#include "schedules/accelerator/layer_space.h"
#include "support/text.h"
#include "target/accelerators.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

// Viewers do not open much more.
constexpr std::int64_t kMostTraceEvents = 400'000;

// Each layer's instructions, as far as its share of the events goes.
std::vector<emulator::TraceEvent> trace_events(const Offload& offload, const Recipe& recipe, const Json& layers) {
  std::vector<emulator::TraceEvent> events;
  std::int64_t start = 0;
  for (std::size_t layer = 0; const Region& region : offload.regions) {
    for (const Operation& operation : region.operations) {
      emulator::TimingEngine engine(offload.hardware, {.trace_limit = kMostTraceEvents / std::ssize(layers)});
      LayerSpace(operation.layer, offload.hardware)
          .emit(schedule_of(operation, offload, recipe), operation.operands, engine);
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
  emulator::save_chrome_trace(path, hardware_of(target_from_json(report["accelerator"], path)), events, spans);
}

void measure(const Subject& subject, const SharedOptions& options, const CycleBench& bench, Json& report) {
  const NamedArrays inputs = inputs_for(subject, options);
  std::vector<double> cpu;
  std::vector<double> whole;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(bench.seconds);
  while (bench.runs ? std::ssize(whole) < *bench.runs : whole.empty() || std::chrono::steady_clock::now() < end) {
    cpu.push_back(0);
    whole.push_back(0);
    for (const StepTime& step : subject.library.profile(inputs).steps) {
      whole.back() += step.seconds;
      if (step.label != kRegionLabel) cpu.back() += step.seconds;
    }
  }
  const auto spread = [](const std::vector<double>& seconds) {
    return Json{{"median", 1e3 * quantile(seconds, 0.5)},
                {"p90", 1e3 * quantile(seconds, 0.9)},
                {"p99", 1e3 * quantile(seconds, 0.99)},
                {"min", 1e3 * quantile(seconds, 0)}};
  };
  report.update({{"cpu_ms", spread(cpu)},
                 {"latency_ms", spread(whole)},
                 {"runs", whole.size()},
                 {"target", target_to_json(subject.target)}});
}

void print(const Json& report) {
  std::vector<Row> rows;
  for (const Json& layer : report["layers"]) {
    const double cycles = layer["cycles"]["tuned"];
    const auto share = [&](const Json& part) { return fixed(100 * part.get<double>() / cycles, 0) + "%"; };
    std::vector<std::string> stalls;
    for (const auto& [cause, stalled] : layer["stalls"].items()) {
      if (stalled.get<double>() >= 0.01 * cycles) stalls.push_back(concat(cause, " ", share(stalled)));
    }
    rows.push_back({layer["label"], cycles_text(layer["cycles"]["tuned"]),
                    fixed(100 * layer["utilisation"].get<double>(), 0) + "%", share(layer["busy"]["load"]),
                    share(layer["busy"]["execute"]), share(layer["busy"]["store"]), join(stalls, ", "), layer["node"]});
  }
  print_table({{"Layer"},
               {"Cycles", true},
               {"Utilisation", true},
               {"Load", true},
               {"Execute", true},
               {"Store", true},
               {"Stalls"},
               {"First node"}},
              rows);
  std::cout << "\n" << describe(target_from_json(report["accelerator"], "")) << "\n" << cycles_summary(report) << "\n";
  if (!report.contains("cpu_ms")) return;
  std::cout << "Measured on this machine: the CPU's part takes " << milliseconds_text(report["cpu_ms"]["median"])
            << ", and a run with the emulator " << milliseconds_text(report["latency_ms"]["median"]) << " (medians of "
            << count_of(report["runs"], "run") << ")\n";
}

}  // namespace

bool bench_cycles(const SharedOptions& options, const CycleBench& bench) {
  std::optional<Subject> subject;
  std::optional<Json> report;
  std::vector<emulator::TraceEvent> events;
  if (is_library_file(options.model)) {
    subject = open_subject(options);
    report = cycle_report_of(subject->library);
  } else if (const Target target = chosen_target(options); target.is_accelerator()) {
    const Model model = chosen_model(options);
    const Recipe recipe = resolve(model, chosen_log(options), target).recipe;
    if (model.offload->unscaled.empty()) {
      subject = {Library::build(model, recipe, target), model.host, model};
    } else {
      note("without --calibrate or --scales the model cannot run, so the CPU's part is not measured");
    }
    report = subject ? cycle_report_of(subject->library) : std::make_optional(cycle_report(*model.offload, recipe));
    if (!bench.trace.empty()) events = trace_events(*model.offload, recipe, (*report)["layers"]);
  }
  if (!report) return false;
  if (!bench.trace.empty()) save_trace(bench.trace, *report, events);
  if (subject) measure(*subject, options, bench, *report);
  options.json ? print_json(*report) : print(*report);
  return true;
}

}  // namespace tilewright
