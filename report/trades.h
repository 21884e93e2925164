// The report's part on error budgets: what each bought, and which layers paid for it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "database/trade.h"

namespace tilewright::report {

// For page.html, with the curve and the layers of the first trade. Null if there is none.
nlohmann::json trade_section(const std::vector<Trade>& trades);

}  // namespace tilewright::report
