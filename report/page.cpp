#include "report/page.h"

#include <algorithm>
#include <cmath>
#include <inja/inja.hpp>
#include <map>
#include <ranges>
#include <utility>

#include "report/charts.h"
#include "report/trades.h"
#include "support/format.h"
#include "support/table.h"
#include "support/text.h"

namespace tilewright::report {
namespace {

using Json = nlohmann::json;  // What page.html shows. A chart with nothing to draw is null.

constexpr std::size_t kMostBars = 14;
constexpr std::size_t kMostDots = 1500;
constexpr std::size_t kLongestLabel = 32;

std::string gain_text(const Costs& costs) {
  return costs.by_default > 0 && costs.tuned > 0 ? fixed(costs.by_default / costs.tuned, 2) + "×" : "–";
}

std::string cost_text(const Findings& findings, double cost) {
  if (cost <= 0) return "–";
  return findings.is_counted ? grouped(std::llround(cost)) : milliseconds_text(cost);
}

Costs sum_of_tasks(const Findings& findings) {
  Costs sum;
  for (const TaskFindings& task : findings.tasks)
    sum = {sum.by_default + task.costs.by_default, sum.tuned + task.costs.tuned};
  return sum;
}

Json figures(const Findings& findings) {
  const Costs costs = findings.selections.empty() ? findings.overlapped.value_or(sum_of_tasks(findings))
                                                  : findings.selections.front().costs;
  std::size_t trials = 0;
  for (const TaskFindings& task : findings.tasks) trials += task.trials.size();
  const auto tuned = std::ranges::count_if(findings.tasks, &TaskFindings::is_tuned);
  return {{"default", cost_text(findings, costs.by_default)},
          {"tuned", cost_text(findings, costs.tuned)},
          {"gain", gain_text(costs)},
          {"trials", trials},
          {"tuned_tasks", tuned}};
}

Json progress_plot(const Findings& findings) {
  std::multimap<std::string, double> savings;  // Of each trial, by date.
  for (const TaskFindings& task : findings.tasks) {
    double best = 1;
    for (const Trial& trial : task.trials) {
      const double now = trial.failure ? best : std::min(best, trial.relative_cost);
      savings.emplace(trial.date, task.costs.by_default * (std::exchange(best, now) - now));
    }
  }
  if (savings.empty()) return nullptr;
  const Costs sum = sum_of_tasks(findings);
  Series curve{findings.progress_title, Ink::kTuned, Mark::kLine, {{0, sum.by_default}}};
  Point at = curve.points.front();
  for (const auto& [date, saving] : savings) {
    ++at.x;
    if (saving <= 0) continue;
    curve.points.push_back(at);
    at.y -= saving;
    curve.points.push_back(at);
  }
  curve.points.push_back(at);
  Plot plot{"trials", findings.unit, Spacing::kLinear, {curve}};
  if (!findings.selections.empty()) {
    plot.series.push_back(
        {"selected kernels inside the model", Ink::kGuide, Mark::kLine, {{0, sum.tuned}, {at.x, sum.tuned}}});
  }
  return lay_out(plot);
}

Json task_bars(const Findings& findings) {
  auto shown = findings.tasks | std::views::filter([](const TaskFindings& task) { return task.costs.tuned > 0; }) |
               std::views::take(kMostBars);
  double longest = 0;
  for (const TaskFindings& task : shown) longest = std::max({longest, task.costs.by_default, task.costs.tuned});
  Json bars;
  for (const TaskFindings& task : shown) {
    const std::string& label = task.label;
    const auto [by_default, tuned] = task.costs;
    bars.push_back(
        {{"label", label},
         {"short_label",
          label.size() > kLongestLabel ? label.substr(0, 12) + "…" + label.substr(label.size() - 19) : label},
         {"default_text", cost_text(findings, by_default)},
         {"tuned_text", cost_text(findings, tuned)},
         {"default_length", by_default / longest},
         {"tuned_length", tuned / longest},
         {"length", std::max(by_default, tuned) / longest}});
  }
  return bars;
}

// Kernels with narrow factors share an ink with their own roof.
Ink ink_of(const std::string& factors, Ink in_float32) {
  if (factors == "float32") return in_float32;
  return factors.starts_with("int8") ? Ink::kRose : factors.starts_with("bfloat16") ? Ink::kPurple : Ink::kGreen;
}

Json roofline_plot(const Findings& findings) {
  Series before{"default", Ink::kDefault};
  std::map<std::string, std::vector<Point>> after;
  std::vector<double> intensities;
  for (const TaskFindings& task : findings.tasks) {
    if (!task.throughput) continue;
    const auto& [intensity, default_gflops, tuned_gflops, factors] = *task.throughput;
    if (default_gflops > 0) before.points.push_back({intensity, default_gflops, task.label});
    after[factors].push_back({intensity, tuned_gflops, task.label});
    intensities.push_back(intensity);
  }
  if (after.empty()) return nullptr;
  Plot plot{"operations per byte", "GFLOP/s", Spacing::kLogarithmic, {before}};
  for (const auto& [factors, points] : after)
    plot.series.push_back({concat("tuned, in ", factors), ink_of(factors, Ink::kTuned), Mark::kDots, points});
  if (!findings.roof) return lay_out(plot);

  const double bandwidth = findings.roof->gigabytes_per_second;
  const auto [least, most] = std::ranges::minmax(intensities);
  for (const auto& [factors, peak] : findings.roof->gflops) {
    const double ridge = peak / bandwidth;
    const double left = std::min(least, ridge / 2);
    plot.series.push_back({concat("peak in ", factors, ": ", fixed(peak, 0), " GFLOP/s"),
                           ink_of(factors, Ink::kGuide),
                           Mark::kLine,
                           {{left, left * bandwidth}, {ridge, peak}, {std::max(most, 2 * ridge), peak}}});
  }
  return lay_out(plot);
}

Json prediction_plot(const Findings& findings) {
  std::vector<Point> points;
  for (const TaskFindings& task : findings.tasks) {
    for (const Trial& trial : task.trials) {
      if (!trial.failure && trial.predicted_cost)
        points.push_back({trial.relative_cost, *trial.predicted_cost, task.label});
    }
  }
  if (points.empty()) return nullptr;
  const auto [fastest, slowest] = std::ranges::minmax(points, {}, &Point::x);
  Series trials{"trials", Ink::kTuned};
  for (std::size_t i = 0; i < points.size(); i += points.size() / kMostDots + 1) trials.points.push_back(points[i]);
  const Series exact{"exact", Ink::kGuide, Mark::kLine, {{fastest.x, fastest.x}, {slowest.x, slowest.x}}};
  return lay_out({"measured", "predicted", Spacing::kLogarithmic, {trials, exact}});
}

Json trend_plot(const Findings& findings) {
  Series build{"that night's build", Ink::kTuned, Mark::kLine};
  Series baseline{"the baseline", Ink::kDefault};
  for (double number = 0; const Night& night : findings.nights) {
    ++number;
    if (night.cost > 0) build.points.push_back({number, night.cost});
    if (night.baseline_cost > 0) baseline.points.push_back({number, night.baseline_cost, night.date.substr(0, 10)});
  }
  return build.points.size() < 2 ? Json() : lay_out({"night", findings.unit, Spacing::kLinear, {baseline, build}});
}

Json task_table(const Findings& findings) {
  Json rows = Json::array();
  for (const TaskFindings& task : findings.tasks) {
    const Json name{{"title", task.label}, {"note", task.node}, {"details", task.details}};
    rows.push_back({name, concat(task.uses), concat(task.trials.size()), cost_text(findings, task.costs.by_default),
                    cost_text(findings, task.costs.tuned), gain_text(task.costs), task.efficiency, task.coverage});
  }
  return table({{"Task"},
                {"Uses", true},
                {"Trials", true},
                {"Default", true},
                {"Tuned", true},
                {"Gain", true},
                {findings.efficiency_title, true},
                {"Schedule"}},
               rows);
}

Json failure_table(const Findings& findings) {
  std::vector<Row> rows;
  for (const TaskFindings& task : findings.tasks) {
    std::map<std::string, std::vector<Trial>> by_kind;
    for (const Trial& trial : task.trials) {
      if (trial.failure) by_kind[std::string(name_of(trial.failure->kind))].push_back(trial);
    }
    for (const auto& [kind, trials] : by_kind)
      rows.push_back({kind, concat(trials.size()), task.label, trials.back().failure->cause, trials.back().schedule});
  }
  std::ranges::sort(rows);
  return table({{"Kind"}, {"Trials", true}, {"Task"}, {"Latest cause"}, {"Latest schedule"}}, rows);
}

Json selection_table(const Findings& findings) {
  std::vector<Row> rows;
  for (const auto& [date, tool, layouts, costs] : findings.selections) {
    rows.push_back({date.substr(0, 19), tool, layouts, cost_text(findings, costs.by_default),
                    cost_text(findings, costs.tuned), gain_text(costs)});
  }
  return table({{"Date (UTC)"}, {"Tilewright"}, {"Layouts"}, {"Default", true}, {"Tuned", true}, {"Gain", true}}, rows);
}

Json night_table(const Findings& findings) {
  std::vector<Row> rows;
  for (const Night& night : findings.nights | std::views::reverse) {
    rows.push_back({night.date.substr(0, 10), night.verdict, night.passed ? "passed" : "failed",
                    cost_text(findings, night.cost), cost_text(findings, night.baseline_cost)});
  }
  return table({{"Date"}, {"Verdict"}, {"Job"}, {"Latency", true}, {"Baseline", true}}, rows);
}

// inja escapes every string that a template prints. It does not escape an array or an object, so never print one.
std::string render(const Json& data) {
  // clang-format off
  const std::map<std::string, std::vector<unsigned char>> files{
      {"page.html", {
#embed "page.html"
      }}, {"table.html", {
#embed "table.html"
      }}, {"plot.html", {
#embed "plot.html"
      }}, {"bars.html", {
#embed "bars.html"
      }}, {"style.css", {
#embed "style.css"
      }}, {"sort.js", {
#embed "sort.js"
      }}};
  // clang-format on
  inja::Environment environment;
  const auto parse = [&](const std::string& name) {
    return environment.parse(std::string(std::from_range, files.at(name)));
  };
  environment.set_html_autoescape(true);
  environment.set_trim_blocks(true);
  environment.set_lstrip_blocks(true);
  environment.set_search_included_templates_in_files(false);
  environment.set_include_callback([&](const auto& /*folder*/, const std::string& name) { return parse(name); });
  const Json page = environment.render(parse("page.html"), data);
  // Bytes that are not UTF-8 become U+FFFD.
  return Json::parse(page.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

std::string page_of(const Findings& findings) {
  return render(
      {{"model", findings.model},
       {"target", findings.target},
       {"remarks",
        {{"costs", findings.cost_remark}, {"partition", findings.partition_remark}, {"nights", findings.night_remark}}},
       {"figures", figures(findings)},
       {"progress", progress_plot(findings)},
       {"bars", task_bars(findings)},
       {"roofline", roofline_plot(findings)},
       {"bandwidth", findings.roof ? Json(fixed(findings.roof->gigabytes_per_second, 0)) : Json()},
       {"trade", trade_section(findings.trades)},
       {"prediction", prediction_plot(findings)},
       {"tasks", task_table(findings)},
       {"partition", table({{"Node"}, {"Operator"}, {"Device"}, {"Multiply-adds", true}, {"Why"}}, findings.partition)},
       {"failures", failure_table(findings)},
       {"selections", selection_table(findings)},
       {"nights", night_table(findings)},
       {"trend", trend_plot(findings)}});
}

}  // namespace tilewright::report
