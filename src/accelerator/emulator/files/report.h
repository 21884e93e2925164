// The timing engine's findings, for scripts and for trace viewers.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "accelerator/emulator/hardware.h"
#include "accelerator/emulator/statistics.h"

namespace tilewright::emulator {

// `tensors` are those that the engine was given.
nlohmann::json to_json(const Statistics& statistics, std::span<const Tensor> tensors = {});

// A stretch of a trace with a name, such as a layer.
struct TraceSpan {
  std::string name;
  std::int64_t start = 0;
  std::int64_t end = 0;
};

// Chrome's trace format, with one track for each unit and one for the spans. Times follow the nominal clock.
void save_chrome_trace(const std::string& path, const Hardware& hardware, std::span<const TraceEvent> events,
                       std::span<const TraceSpan> spans = {});

}  // namespace tilewright::emulator
