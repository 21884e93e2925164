#include "cli/report/page.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cli/output.h"
#include "cli/report/assets.h"
#include "cli/report/charts.h"
#include "cli/subject.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright::report {
namespace {

constexpr std::size_t kMostBars = 14;
constexpr std::size_t kMostDots = 1500;

double milliseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }
std::string gain_text(double before, double after) {
  return before > 0 && after > 0 ? fixed(before / after, 2) + "×" : "–";
}
std::string time_text(double milliseconds) { return milliseconds > 0 ? milliseconds_text(milliseconds) : "–"; }

std::string section(std::string_view id, std::string_view title, std::string_view remark, std::string_view html = "") {
  return concat("<section id='", id, "'><h2>", title, "</h2><p>", remark, "</p>\n", html, "</section>\n");
}

// The cells are HTML.
std::string table(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  const auto open = [&](std::string_view tag, std::size_t i) {
    return concat("<", tag, columns[i].is_number ? " class='number'>" : ">");
  };
  std::string html = "<table><thead><tr>";
  for (std::size_t i = 0; i < columns.size(); ++i)
    html += concat(open("th", i), "<button>", columns[i].title, "</button></th>");
  html += "</tr></thead><tbody>\n";
  for (const Row& row : rows) {
    html += "<tr>";
    for (std::size_t i = 0; i < row.size(); ++i) html += concat(open("td", i), row[i], "</td>");
    html += "</tr>\n";
  }
  return html + "</tbody></table>\n";
}

struct Latency {
  double default_ms = 0;
  double tuned_ms = 0;
};

Latency sum_of_tasks(const Findings& findings) {
  Latency sum;
  for (const TaskFindings& task : findings.tasks)
    sum = {sum.default_ms + task.default_ms, sum.tuned_ms + task.tuned_ms};
  return sum;
}

std::string summary(const Findings& findings) {
  const bool is_raced = !findings.history.empty();
  const Latency latency = is_raced ? Latency{milliseconds(findings.history.front().default_nanoseconds),
                                             milliseconds(findings.history.front().tuned_nanoseconds)}
                                   : sum_of_tasks(findings);
  std::size_t records = 0;
  std::size_t tuned = 0;
  for (const TaskFindings& task : findings.tasks) {
    records += task.records.size();
    tuned += task.resolved.coverage == Coverage::kTuned ? 1 : 0;
  }
  const auto figure = [](std::string_view name, const std::string& value) {
    return concat("<div><dt>", name, "</dt><dd>", value, "</dd></div>");
  };
  return concat("<h1>", escaped(findings.model), "</h1><p>", escaped(describe(findings.target)), ". ",
                is_raced      ? "Latencies are from a race of the whole model."
                : records > 0 ? "No race of the whole model is logged, so latencies are sums over the tuned kernels."
                              : "The log has no trials of this model on this target.",
                "</p><dl class='figures'>", figure("Default", time_text(latency.default_ms)),
                figure("Tuned", time_text(latency.tuned_ms)),
                figure("Gain", gain_text(latency.default_ms, latency.tuned_ms)), figure("Trials", concat(records)),
                figure("Tasks tuned", concat(tuned, " of ", findings.tasks.size())), "</dl>\n");
}

std::string progress_chart(const Findings& findings) {
  std::multimap<std::string, double> savings;  // Of each trial, by date.
  for (const TaskFindings& task : findings.tasks) {
    double best = 1;
    for (const Record& record : task.records) {
      const double now = record.failure ? best : std::min(best, record.relative_time);
      savings.emplace(record.stamp.date, task.default_ms * (std::exchange(best, now) - now));
    }
  }
  if (savings.empty()) return "";
  const Latency sum = sum_of_tasks(findings);
  Series curve{"kernels timed alone", Ink::kTuned, Mark::kLine, {{0, sum.default_ms}}};
  Point at = curve.points.front();
  for (const auto& [date, saving] : savings) {
    ++at.x;
    if (saving <= 0) continue;
    curve.points.push_back(at);
    at.y -= saving;
    curve.points.push_back(at);
  }
  curve.points.push_back(at);
  Plot plot{"trials", "ms", Spacing::kLinear, {curve}};
  if (!findings.history.empty()) {
    plot.series.push_back(
        {"selected kernels inside the model", Ink::kGuide, Mark::kLine, {{0, sum.tuned_ms}, {at.x, sum.tuned_ms}}});
  }
  return section("progress", "Best latency against trials",
                 "The sum over all tasks, each with its best schedule so far.", draw(plot));
}

std::string kernel_chart(const Findings& findings) {
  std::vector<BarPair> pairs;
  for (const TaskFindings& task : findings.tasks) {
    if (task.tuned_ms > 0 && pairs.size() < kMostBars)
      pairs.push_back({task.resolved.use.label, task.default_ms, task.tuned_ms});
  }
  if (pairs.empty()) return "";
  return section("kernels", "Time per kernel", "The slowest tasks, in the selected layouts, with all their uses.",
                 draw(pairs));
}

std::string roofline_chart(const Findings& findings) {
  Series before{"default", Ink::kDefault};
  Series after{"tuned", Ink::kTuned};
  for (const TaskFindings& task : findings.tasks) {
    const WorkloadUse& use = task.resolved.use;
    if (task.tuned_ms <= 0 || use.workload.operations() <= 0) continue;
    const double intensity = use.workload.operations() / use.workload.bytes();
    if (task.default_ms > 0)
      before.points.push_back({intensity, task.operations_per_second(task.default_ms) / 1e9, use.label});
    after.points.push_back({intensity, task.operations_per_second(task.tuned_ms) / 1e9, use.label});
  }
  if (after.points.empty()) return "";
  Plot plot{"operations per byte", "GFLOP/s", Spacing::kLogarithmic, {before, after}};
  if (!findings.peaks)
    return section("roofline", "Roofline", "There is no roof, because this machine is not the target.", draw(plot));

  const double peak = findings.peaks->operations_per_second / 1e9;
  const double bandwidth = findings.peaks->bytes_per_second.rbegin()->second / 1e9;
  const double ridge = peak / bandwidth;
  const auto [least, most] = std::ranges::minmax(after.points, {}, &Point::x);
  const double left = std::min(least.x, ridge / 2);
  plot.series.push_back(
      {concat("measured here: ", fixed(bandwidth, 0), " GB/s from memory, ", fixed(peak, 0), " GFLOP/s"),
       Ink::kGuide,
       Mark::kLine,
       {{left, left * bandwidth}, {ridge, peak}, {std::max(most.x, 2 * ridge), peak}}});
  return section("roofline", "Roofline", "Kernels pass the roof with data in cache, or with fewer multiplications.",
                 draw(plot));
}

std::string prediction_chart(const Findings& findings) {
  std::vector<Point> points;
  for (const TaskFindings& task : findings.tasks) {
    for (const Record& record : task.records) {
      if (!record.failure && record.predicted_time)
        points.push_back({record.relative_time, *record.predicted_time, task.resolved.use.label});
    }
  }
  if (points.empty()) return "";
  const auto [fastest, slowest] = std::ranges::minmax(points, {}, &Point::x);
  Series trials{"trials", Ink::kTuned};
  for (std::size_t i = 0; i < points.size(); i += points.size() / kMostDots + 1) trials.points.push_back(points[i]);
  const Series exact{"exact", Ink::kGuide, Mark::kLine, {{fastest.x, fastest.x}, {slowest.x, slowest.x}}};
  return section("prediction", "Predicted against measured",
                 "The cost model's forecast of each trial. The default's time is 1.",
                 draw(Plot{"measured", "predicted", Spacing::kLogarithmic, {trials, exact}}));
}

std::string task_table(const Findings& findings) {
  std::vector<Row> rows;
  for (const TaskFindings& task : findings.tasks) {
    const auto& [use, coverage, schedule, reason] = task.resolved;
    const std::string node = use.origins.empty() ? "" : use.origins.front().node;
    const std::string details = concat("Layouts: ", use.workload.layouts_text(), "\nSchedule: ", to_text(schedule),
                                       "\nSource: ", reason, "\n\n", task.loop_nest);
    rows.push_back({concat("<details><summary>", escaped(use.label), " <small>", escaped(node),
                           "</small></summary><pre>", escaped(details), "</pre></details>"),
                    concat(use.count), concat(task.records.size()), time_text(task.default_ms),
                    time_text(task.tuned_ms), gain_text(task.default_ms, task.tuned_ms),
                    task.tuned_ms > 0 ? fixed(task.operations_per_second(task.tuned_ms) / 1e9, 1) : "–",
                    std::string(name_of(coverage))});
  }
  return section("tasks", "Tasks", "Click a heading to sort, or a task for its schedule and loop nest.",
                 table({{"Task"},
                        {"Uses", true},
                        {"Trials", true},
                        {"Default", true},
                        {"Tuned", true},
                        {"Gain", true},
                        {"GFLOP/s", true},
                        {"Schedule"}},
                       rows));
}

std::string failure_table(const Findings& findings) {
  std::vector<Row> rows;
  for (const TaskFindings& task : findings.tasks) {
    std::map<FailureKind, std::vector<const Record*>> by_kind;
    for (const Record& record : task.records) {
      if (record.failure) by_kind[record.failure->kind].push_back(&record);
    }
    for (const auto& [kind, records] : by_kind) {
      rows.push_back({std::string(name_of(kind)), concat(records.size()), escaped(task.resolved.use.label),
                      escaped(records.back()->failure->cause), escaped(to_text(records.back()->schedule))});
    }
  }
  if (rows.empty()) return section("failures", "Failures", "The log has no failed trial of this model.");
  std::ranges::sort(rows);
  return section("failures", "Failures", "Each cost one trial, and none is ever built.",
                 table({{"Kind"}, {"Trials", true}, {"Task"}, {"Latest cause"}, {"Latest schedule"}}, rows));
}

std::string history_table(const Findings& findings) {
  std::vector<Row> rows;
  for (const Selection& selection : findings.history) {
    const double before = milliseconds(selection.default_nanoseconds);
    const double after = milliseconds(selection.tuned_nanoseconds);
    rows.push_back({escaped(selection.stamp.date.substr(0, 19)), escaped(selection.stamp.tool),
                    std::string(name_of(selection.layout_policy)), time_text(before), time_text(after),
                    gain_text(before, after)});
  }
  if (rows.empty()) return "";
  return section(
      "history", "Selections",
      "Each race that changed the selection. The machine's speed drifts, so compare the gains.",
      table({{"Date (UTC)"}, {"Tilewright"}, {"Layouts"}, {"Default", true}, {"Tuned", true}, {"Gain", true}}, rows));
}

std::string nightly_history(const Findings& findings) {
  Series latency{"that night's build", Ink::kTuned, Mark::kLine};
  Series baseline{"the baseline, raced beside it", Ink::kDefault};
  std::vector<Row> rows;
  for (const Night& night : findings.nights) {
    const std::string day = night.date.substr(0, 10);
    rows.push_back({escaped(day), escaped(night.verdict), night.passed ? "passed" : "failed",
                    time_text(night.latency_ms), time_text(night.baseline_ms)});
    const auto number = static_cast<double>(rows.size());
    if (night.latency_ms > 0) latency.points.push_back({number, night.latency_ms});
    if (night.baseline_ms > 0) baseline.points.push_back({number, night.baseline_ms, day});
  }
  if (rows.empty()) return "";
  std::ranges::reverse(rows);
  return section(
      "nights", "Nightly history", "A slow night slows the baseline too.",
      concat("<div class='charts'><div>",
             latency.points.size() < 2 ? "" : draw(Plot{"night", "ms", Spacing::kLinear, {baseline, latency}}),
             "</div><div>", table({{"Date"}, {"Verdict"}, {"Job"}, {"Latency", true}, {"Baseline", true}}, rows),
             "</div></div>"));
}

}  // namespace

std::string page_of(const Findings& findings) {
  return concat(
      "<!doctype html>\n<html lang='en'><head><meta charset='utf-8'>"
      "<meta name='viewport' content='width=device-width, initial-scale=1'><title>",
      escaped(findings.model), " – Tilewright</title><style>", kStyleSheet, "</style></head><body>\n",
      summary(findings), "<div class='charts'>\n", progress_chart(findings), kernel_chart(findings),
      roofline_chart(findings), prediction_chart(findings), "</div>\n", task_table(findings), failure_table(findings),
      history_table(findings), nightly_history(findings), "<script>", kScript, "</script></body></html>\n");
}

}  // namespace tilewright::report
