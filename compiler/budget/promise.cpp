#include "compiler/budget/promise.h"

#include <nlohmann/json.hpp>

#include "support/budget.h"
#include "support/json.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kPromiseKey = "tilewright.error";

}  // namespace

Json error_fields(const ErrorBudget& budget, double measured) {
  return {{"limit", budget.limit}, {"metric", name_of(budget.metric)}, {"measured", measured}};
}

void state_promise(Graph& graph, const std::optional<Trade>& trade) {
  graph.metadata.erase(kPromiseKey);
  if (trade) graph.metadata[kPromiseKey] = json_text(error_fields(trade->budget, trade->error));
}

std::optional<ErrorBudget> budget_of(const LibraryInfo& library) {
  const auto found = library.metadata.find(kPromiseKey);
  if (found == library.metadata.end()) return std::nullopt;
  Json fields = Json::parse(found->second, nullptr, false);
  if (fields.is_object() && fields["limit"].is_number() && fields["metric"].is_string()) {
    if (const std::optional<Metric> metric = find_metric(fields["metric"].get<std::string>()))
      return ErrorBudget{fields["limit"].get<double>(), *metric};
  }
  throw InputError({library.name, "this version cannot read the library's error budget", "update Tilewright"});
}

}  // namespace tilewright
