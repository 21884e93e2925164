#include "compiler/summary.h"

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/budget/promise.h"
#include "compiler/fleet.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

// By StopReason.
constexpr std::array kStopNames{"trials", "time", "no-gain", "exhausted"};

void add_own_fields(Compilation& compilation, Json& summary) {
  if (compilation.variants().empty()) return compilation.backend().summarise_build(compilation.resolution(), summary);
  summary["variants"] = variant_fields(compilation);
}

}  // namespace

Json tuning_summary(Compilation& compilation, const TuneResult& result, Seconds elapsed, const std::string& library) {
  Json summary{{"trials", result.progress.trials},
               {"failed_trials", result.progress.failed_trials},
               {"seconds", elapsed.count()},
               {"stopped_by", kStopNames[std::to_underlying(result.stop_reason)]}};
  compilation.backend().summarise_tuning(result, compilation.resolution(), summary);
  if (const std::optional<BudgetResult>& gain = result.budget) {
    if (summary.contains("latency_ms")) summary["latency_ms"]["float32"] = gain->float32_cost.amount / 1e6;
    summary["arithmetic"] = gain->arithmetic;
    summary["error"] = error_fields(gain->budget, gain->error);
  }
  summary.update(coverage_fields(result.tasks));
  if (!library.empty()) summary["library"] = library;
  return summary;
}

Json build_summary(Compilation& compilation, const BuildResult& result, const std::string& library) {
  Compilation& principal = compilation.principal();
  Json summary{{"target", principal.testbed().target()->to_json()},
               {"library", library},
               {"header", result.header_path},
               {"library_bytes", result.library_bytes},
               {"kernel_count", result.kernel_count}};
  summary.update(coverage_fields(result.tasks));
  if (const std::optional<Trade>& trade = principal.trade())
    summary["error"] = error_fields(trade->budget, trade->error);
  add_own_fields(compilation, summary);
  return summary;
}

Json build_summary(Compilation& compilation, const NotTuned& refusal) {
  Json summary{{"target", compilation.principal().testbed().target()->to_json()}};
  summary.update(coverage_fields(refusal.tasks));
  add_own_fields(compilation, summary);
  return summary;
}

}  // namespace tilewright
