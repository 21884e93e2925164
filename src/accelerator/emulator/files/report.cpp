#include "accelerator/emulator/files/report.h"

#include <nlohmann/json.hpp>
#include <ostream>
#include <utility>

#include "support/files.h"

namespace tilewright::emulator {
namespace {

using nlohmann::json;

template <std::size_t kCount>
json by_name(const std::array<std::string_view, kCount>& names, const std::array<std::int64_t, kCount>& values) {
  json object;
  for (std::size_t i = 0; i < kCount; ++i) object[names[i]] = values[i];
  return object;
}

std::string_view name_of(const TraceEvent& event) {
  switch (event.funct) {
    case Funct::kComputeNew:
      return "compute_new";
    case Funct::kComputeKeep:
      return "compute_keep";
    case Funct::kMvoutSpad:
      return "mvout_spad";
    case Funct::kScales:
      return "x_scales";
    case Funct::kLut:
      return "x_lut";
    default:
      return event.unit == Unit::kLoad ? "mvin" : "mvout";
  }
}

}  // namespace

json to_json(const Statistics& statistics, std::span<const Tensor> tensors) {
  json traffic = json::array();
  for (std::size_t i = 0; i < std::min(tensors.size(), statistics.tensor_bytes.size()); ++i) {
    const Traffic& bytes = statistics.tensor_bytes[i];
    traffic.push_back({{"name", tensors[i].name}, {"bytes_read", bytes.read}, {"bytes_written", bytes.written}});
  }
  return {{"cycles", statistics.cycles},
          {"instructions", statistics.instructions},
          {"macs", statistics.macs},
          {"utilisation", statistics.utilisation},
          {"busy", by_name(kUnitNames, statistics.busy)},
          {"stalls", by_name(kStallNames, statistics.stalls)},
          {"bytes_read", statistics.bytes.read},
          {"bytes_written", statistics.bytes.written},
          {"tensors", traffic},
          {"peak_scratchpad_rows", statistics.peak_scratchpad_rows},
          {"peak_accumulator_rows", statistics.peak_accumulator_rows}};
}

void save_chrome_trace(const std::string& path, const Hardware& hardware, std::span<const TraceEvent> events,
                       std::span<const TraceSpan> spans) {
  constexpr std::size_t kSpanTrack = kUnitNames.size();
  const auto microseconds = [&](std::int64_t cycles) {
    return static_cast<double>(cycles) / static_cast<double>(hardware.clock_mhz);
  };
  write_file(path, [&](std::ostream& out) {
    const char* separator = "\n";
    const auto put = [&](std::size_t track, json event) {
      event.update({{"pid", 0}, {"tid", track}});
      out << std::exchange(separator, ",\n") << event.dump(-1, ' ', false, json::error_handler_t::replace);
    };
    const auto put_slice = [&](std::size_t track, std::string_view name, std::int64_t start, std::int64_t end,
                               json details) {
      details.update({{"start_cycle", start}, {"cycles", end - start}});
      put(track, {{"ph", "X"},
                  {"name", name},
                  {"ts", microseconds(start)},
                  {"dur", microseconds(end - start)},
                  {"args", std::move(details)}});
    };

    out << R"({"displayTimeUnit": "ns", "traceEvents": [)";
    put(0, {{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", hardware.name + " (emulated)"}}}});
    for (std::size_t track = 0; track <= kSpanTrack; ++track) {
      const std::string_view name = track == kSpanTrack ? "layers" : kUnitNames[track];
      put(track, {{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", name}}}});
    }
    for (const TraceSpan& span : spans) put_slice(kSpanTrack, span.name, span.start, span.end, json::object());
    for (const TraceEvent& event : events) {
      put_slice(std::to_underlying(event.unit), name_of(event), event.start, event.free,
                {{"instruction", event.index}, {"complete_cycle", event.complete}});
    }
    out << "\n]}\n";
  });
}

}  // namespace tilewright::emulator
