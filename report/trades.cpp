#include "report/trades.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>

#include "report/charts.h"
#include "support/budget.h"
#include "support/format.h"
#include "support/text.h"
#include "target/cpu.h"

namespace tilewright::report {
namespace {

using Json = nlohmann::json;

double milliseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }
std::string error_text(double error) { return error == 0 ? "0" : std::format("{:.1e}", error); }

bool is_in_cycles(const Trade& trade) { return cpu_of(trade.target) == nullptr; }

std::string time_text(const Trade& trade, std::int64_t time) {
  return is_in_cycles(trade) ? grouped(time) + " cycles" : milliseconds_text(milliseconds(time));
}

std::string gain_text(std::int64_t before, std::int64_t after) {
  return before > 0 && after > 0 ? fixed(milliseconds(before) / milliseconds(after), 2) + "×" : "–";
}

double squared_error(const LayerTrade& layer) {
  return layer.choice.arithmetic == kFloat32Arithmetic.name ? 0 : layer.rel_l2 * layer.rel_l2;
}

double squared_error(const Trade& trade) {
  double sum = 0;
  for (const LayerTrade& layer : trade.layers) sum += squared_error(layer);
  return sum;
}

Json plot(const std::vector<Trade>& trades) {
  const double float32 = milliseconds(trades.front().float32_nanoseconds);
  const bool in_cycles = is_in_cycles(trades.front());
  Series curve{"other choices: error measured, time summed from the layers", Ink::kGuide, Mark::kLine};
  Series measured{in_cycles ? "budgets: error measured" : "budgets: both measured", Ink::kTuned};
  Series summed{"budgets in other metrics: error summed from the layers", Ink::kPurple};
  std::vector<double> errors;
  const auto add = [&](Series& series, const Point& point) {
    // The axis is logarithmic, so a choice without an error is left to float32's line.
    if (!std::isnormal(point.x) || point.x < 0 || !std::isfinite(point.y)) return;
    series.points.push_back(point);
    errors.push_back(point.x);
  };
  for (const auto& [rel_l2, nanoseconds] : trades.front().curve) add(curve, {rel_l2, milliseconds(nanoseconds)});
  for (const Trade& trade : trades) {
    const double time = float32 * milliseconds(trade.nanoseconds) / milliseconds(trade.float32_nanoseconds);
    const bool is_measured = trade.budget.metric == Metric::kRelL2;
    add(is_measured ? measured : summed,
        {is_measured ? trade.error : std::sqrt(squared_error(trade)), time, "Budget " + to_text(trade.budget)});
  }
  if (errors.empty()) return nullptr;
  const auto [least, most] = std::ranges::minmax(errors);
  const Series baseline{in_cycles ? "float32, on the CPU" : "float32: measured",
                        Ink::kDefault,
                        Mark::kLine,
                        {{least / 2, float32}, {2 * most, float32}}};
  Plot plot{"relative L2 error",
            in_cycles ? "million cycles" : "ms",
            Spacing::kLogarithmicAcross,
            {baseline, curve, measured, summed}};
  std::erase_if(plot.series, [](const Series& series) { return series.points.empty(); });
  return lay_out(plot);
}

Json budget_table(std::vector<Trade> trades) {
  std::ranges::stable_sort(trades, {}, [](const Trade& trade) { return trade.budget.limit; });
  std::vector<Row> rows;
  for (const Trade& trade : trades) {
    rows.push_back({to_text(trade.budget), error_text(trade.error), concat(trade.samples),
                    time_text(trade, trade.float32_nanoseconds), time_text(trade, trade.nanoseconds),
                    gain_text(trade.float32_nanoseconds, trade.nanoseconds)});
  }
  return table({{"Budget"}, {"Error", true}, {"Samples", true}, {"Float32", true}, {"Narrowed", true}, {"Gain", true}},
               rows);
}

Json layer_table(const Trade& trade) {
  const double whole = squared_error(trade);
  std::vector<Row> rows;
  for (const LayerTrade& layer : trade.layers) {
    const double own = squared_error(layer);
    rows.push_back({layer.label, layer.node, layer.choice.arithmetic, time_text(trade, layer.float32_nanoseconds),
                    time_text(trade, layer.nanoseconds), gain_text(layer.float32_nanoseconds, layer.nanoseconds),
                    error_text(std::sqrt(own)), fixed(own > 0 ? 100 * own / whole : 0, 1) + "%"});
  }
  return table({{"Layer"},
                {"Node"},
                {"Arithmetic"},
                {"Float32", true},
                {"Chosen", true},
                {"Gain", true},
                {"Error", true},
                {"Share of the error", true}},
               rows);
}

}  // namespace

Json trade_section(const std::vector<Trade>& trades) {
  if (trades.empty()) return nullptr;
  return {{"budget", to_text(trades.front().budget)},
          {"is_in_cycles", is_in_cycles(trades.front())},
          {"plot", plot(trades)},
          {"budgets", budget_table(trades)},
          {"layers", layer_table(trades.front())}};
}

}  // namespace tilewright::report
