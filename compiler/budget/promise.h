// What a narrowed library says of itself: the budget that it keeps, and the error that was measured.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "database/trade.h"
#include "measure/library.h"

namespace tilewright {

// The worst of some samples is not the worst of all inputs. On others, the error may be this many times the budget.
inline constexpr double kUnseenAllowance = 1.25;

// `limit`, `metric` and `measured`. A command's text is left out, since libraries travel.
nlohmann::ordered_json error_fields(const ErrorBudget& budget, double measured);

// Puts those in the metadata that the graph's library gets. Without a trade, no model's own metadata can claim one.
void state_promise(Graph& graph, const std::optional<Trade>& trade);

// The budget that a library states, without its command. Nothing if it narrows no layer.
std::optional<ErrorBudget> budget_of(const LibraryInfo& library);

}  // namespace tilewright
