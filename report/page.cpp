#include "report/page.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "cli/accelerator.h"
#include "cli/output.h"
#include "cli/subject.h"
#include "cli/wording.h"
#include "report/assets.h"
#include "report/charts.h"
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
std::string time_unit(const Findings& findings) { return findings.offload ? "cycles" : "ms"; }
std::string time_text(const Findings& findings, double time) {
  if (time <= 0) return "–";
  return findings.offload ? cycles_text(std::llround(time)) : milliseconds_text(time);
}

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
  double default_time = 0;
  double tuned_time = 0;
};

Latency sum_of_tasks(const Findings& findings) {
  Latency sum;
  for (const TaskFindings& task : findings.tasks)
    sum = {sum.default_time + task.default_time, sum.tuned_time + task.tuned_time};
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
                findings.offload ? "Times are emulated cycles, and leave out the CPU's part."
                : is_raced       ? "Latencies are from a race of the whole model."
                : records > 0    ? "No race of the whole model is logged, so latencies are sums over the tuned kernels."
                                 : "The log has no trials of this model on this target.",
                "</p><dl class='figures'>", figure("Default", time_text(findings, latency.default_time)),
                figure("Tuned", time_text(findings, latency.tuned_time)),
                figure("Gain", gain_text(latency.default_time, latency.tuned_time)), figure("Trials", concat(records)),
                figure("Tasks tuned", concat(tuned, " of ", findings.tasks.size())), "</dl>\n");
}

std::string progress_chart(const Findings& findings) {
  std::multimap<std::string, double> savings;  // Of each trial, by date.
  for (const TaskFindings& task : findings.tasks) {
    double best = 1;
    for (const Record& record : task.records) {
      const double now = record.failure ? best : std::min(best, record.relative_time);
      savings.emplace(record.stamp.date, task.default_time * (std::exchange(best, now) - now));
    }
  }
  if (savings.empty()) return "";
  const Latency sum = sum_of_tasks(findings);
  Series curve{findings.offload ? "layers" : "kernels timed alone", Ink::kTuned, Mark::kLine, {{0, sum.default_time}}};
  Point at = curve.points.front();
  for (const auto& [date, saving] : savings) {
    ++at.x;
    if (saving <= 0) continue;
    curve.points.push_back(at);
    at.y -= saving;
    curve.points.push_back(at);
  }
  curve.points.push_back(at);
  Plot plot{"trials", time_unit(findings), Spacing::kLinear, {curve}};
  if (!findings.history.empty()) {
    plot.series.push_back(
        {"selected kernels inside the model", Ink::kGuide, Mark::kLine, {{0, sum.tuned_time}, {at.x, sum.tuned_time}}});
  }
  return section("progress", "Best latency against trials",
                 "The sum over all tasks, each with its best schedule so far.", draw(plot));
}

std::string kernel_chart(const Findings& findings) {
  std::vector<BarPair> pairs;
  for (const TaskFindings& task : findings.tasks) {
    if (task.tuned_time > 0 && pairs.size() < kMostBars)
      pairs.push_back({task.resolved.use.label, task.default_time, task.tuned_time});
  }
  if (pairs.empty()) return "";
  return section("kernels", "Time per kernel", "The slowest tasks, with all their uses.",
                 draw(pairs, [&](double time) { return time_text(findings, time); }));
}

std::string roofline_chart(const Findings& findings) {
  Series before{"default", Ink::kDefault};
  Series after{"tuned", Ink::kTuned};
  for (const TaskFindings& task : findings.tasks) {
    const WorkloadUse& use = task.resolved.use;
    if (task.tuned_time <= 0 || use.workload.operations() <= 0) continue;
    const double intensity = use.workload.operations() / use.workload.bytes();
    if (task.default_time > 0)
      before.points.push_back({intensity, task.operations_per_second(task.default_time) / 1e9, use.label});
    after.points.push_back({intensity, task.operations_per_second(task.tuned_time) / 1e9, use.label});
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

std::string partition_table(const Offload& offload) {
  std::vector<Row> rows;
  for (const auto& [origin, device, region, macs, reason, fix] : offload.verdicts) {
    if (device == Device::kNone) continue;
    rows.push_back({escaped(origin.node), escaped(origin.op_type),
                    device == Device::kCpu ? "CPU" : concat("region ", region), cycles_text(std::llround(macs)),
                    escaped(worded(say(reason, fix.empty() ? "" : "; fix: ", fix)))});
  }
  return section("partition", "Partition", escaped(partition_text(offload)) + ".",
                 table({{"Node"}, {"Operator"}, {"Device"}, {"Multiply-adds", true}, {"Why"}}, rows));
}

std::string rate_text(const Findings& findings, const TaskFindings& task) {
  if (findings.offload) return fixed(100 * task.utilisation, 1) + "%";
  return task.tuned_time > 0 ? fixed(task.operations_per_second(task.tuned_time) / 1e9, 1) : "–";
}

std::string task_table(const Findings& findings) {
  std::vector<Row> rows;
  for (const TaskFindings& task : findings.tasks) {
    const auto& [use, coverage, schedule, reason] = task.resolved;
    const std::string node = use.origins.empty() ? "" : use.origins.front().node;
    const std::string details = concat(findings.offload ? "" : "Layouts: " + use.workload.layouts_text() + "\n",
                                       "Schedule: ", to_text(schedule), "\nSource: ", reason, "\n\n", task.details);
    rows.push_back({concat("<details><summary>", escaped(use.label), " <small>", escaped(node),
                           "</small></summary><pre>", escaped(details), "</pre></details>"),
                    concat(use.count), concat(task.records.size()), time_text(findings, task.default_time),
                    time_text(findings, task.tuned_time), gain_text(task.default_time, task.tuned_time),
                    rate_text(findings, task), std::string(name_of(coverage))});
  }
  return section("tasks", "Tasks", "Click a heading to sort, or a task for its schedule.",
                 table({{"Task"},
                        {"Uses", true},
                        {"Trials", true},
                        {"Default", true},
                        {"Tuned", true},
                        {"Gain", true},
                        {findings.offload ? "Utilisation" : "GFLOP/s", true},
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
                    std::string(name_of(selection.layout_policy)), time_text(findings, before),
                    time_text(findings, after), gain_text(before, after)});
  }
  if (rows.empty()) return "";
  return section(
      "history", "Selections",
      "Each race that changed the selection. The machine's speed drifts, so compare the gains.",
      table({{"Date (UTC)"}, {"Tilewright"}, {"Layouts"}, {"Default", true}, {"Tuned", true}, {"Gain", true}}, rows));
}

std::string nightly_history(const Findings& findings) {
  Series latency{"that night's build", Ink::kTuned, Mark::kLine};
  Series baseline{"the baseline", Ink::kDefault};
  std::vector<Row> rows;
  for (const Night& night : findings.nights) {
    const std::string day = night.date.substr(0, 10);
    rows.push_back({escaped(day), escaped(night.verdict), night.passed ? "passed" : "failed",
                    time_text(findings, night.time), time_text(findings, night.baseline_time)});
    const auto number = static_cast<double>(rows.size());
    if (night.time > 0) latency.points.push_back({number, night.time});
    if (night.baseline_time > 0) baseline.points.push_back({number, night.baseline_time, day});
  }
  if (rows.empty()) return "";
  std::ranges::reverse(rows);
  return section(
      "nights", "Nightly history",
      findings.offload ? "Cycles are exact, so any change is real."
                       : "A slow night slows the baseline too, which is raced beside it.",
      concat("<div class='charts'><div>",
             latency.points.size() < 2
                 ? ""
                 : draw(Plot{"night", time_unit(findings), Spacing::kLinear, {baseline, latency}}),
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
      findings.offload ? "" : roofline_chart(findings), prediction_chart(findings), "</div>\n", task_table(findings),
      findings.offload ? partition_table(*findings.offload) : "", failure_table(findings), history_table(findings),
      nightly_history(findings), "<script>", kScript, "</script></body></html>\n");
}

}  // namespace tilewright::report
