#include "regress/summaries.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/format.h"
#include "support/table.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

std::vector<Column> columns() {
  return {{"Model"},
          {"Result"},
          {"Verdict"},
          {"Latency", true},
          {"Baseline", true},
          {"Time (99% interval)", true},
          {"Tuned tasks", true}};
}

std::string change_text(double ratio) { return concat(ratio >= 1 ? "+" : "", fixed(100 * (ratio - 1), 1), "%"); }

Row timed_cells(const Json& result) {
  const auto latency = [&](const char* key) { return result.contains(key) ? milliseconds_text(result[key]) : ""; };
  return {latency("latency_ms"), latency("baseline_latency_ms"),
          !result.contains("ratio")
              ? ""
              : concat(change_text(result["ratio"]), " (", change_text(result["ratio_interval"][0]), " to ",
                       change_text(result["ratio_interval"][1]), ")")};
}

Row counted_cells(const Json& result) {
  return {grouped(result["cycles"]["tuned"]) + " cycles",
          result.contains("baseline_cycles") ? grouped(result["baseline_cycles"]) + " cycles" : "",
          result.contains("ratio") ? change_text(result["ratio"]) + " (exact)" : ""};
}

Row row_of(const Json& result) {
  Row row{result["name"], result["passed"] ? "passed" : "FAILED", result["verdict"].is_null() ? "" : result["verdict"]};
  row.append_range(result.contains("cycles") ? counted_cells(result) : timed_cells(result));
  row.push_back(
      !result.contains("task_count") ? "" : result["tuned_task_count"].dump() + " of " + result["task_count"].dump());
  return row;
}

std::string one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return printable(text);
}

std::vector<std::string> remarks_on(const Json& result) {
  std::vector<std::string> remarks;
  for (const Json& failure : result["failures"]) remarks.push_back(one_line(failure["message"]));
  for (const Json& note : result["notes"]) remarks.push_back(one_line(note));
  if (result["baseline_updated"]) remarks.emplace_back("this build is now the baseline");
  return remarks;
}

// Writes each special character as a numeric reference, such as &#60;, which XML and Markdown both show as text.
std::string escaped(const std::string& text, std::string_view special) {
  std::string result;
  for (const char c : one_line(text)) result += special.contains(c) ? concat("&#", int{c}, ";") : std::string(1, c);
  return result;
}

std::string as_markdown(const std::string& text) { return escaped(text, "&<>\\`*_[]|~$@#"); }
std::string as_xml(const std::string& text) { return escaped(text, "&<>\"'"); }

}  // namespace

std::string text_summary(const Json& results) {
  std::vector<Row> rows;
  for (const Json& result : results) rows.push_back(row_of(result));
  std::string text = table_text(columns(), rows);
  for (const Json& result : results) {
    for (const std::string& remark : remarks_on(result)) text += concat(one_line(result["name"]), ": ", remark, "\n");
  }
  return text;
}

std::string markdown_summary(const Json& results) {
  std::string titles = "|";
  std::string rule = "|";
  for (const Column& column : columns()) {
    titles += concat(" ", column.title, " |");
    rule += column.is_number ? " --: |" : " --- |";
  }
  std::string table = concat("## Nightly tuning\n\n", titles, "\n", rule, "\n");
  std::string list;
  for (const Json& result : results) {
    for (const std::string& cell : row_of(result)) table += concat("| ", as_markdown(cell), " ");
    table += "|\n";
    for (const std::string& remark : remarks_on(result)) {
      list += concat("- **", as_markdown(result["name"]), "**: ", as_markdown(remark), "\n");
    }
  }
  return concat(table, list.empty() ? "" : "\n", list);
}

std::string junit_summary(const Json& results) {
  std::string cases;
  int failed = 0;
  for (const Json& result : results) {
    cases += concat("    <testcase classname=\"tilewright.regress\" name=\"", as_xml(result["name"]), "\" time=\"",
                    fixed(result["seconds"], 3), "\">\n");
    const std::string remarks = as_xml(join(remarks_on(result), "; "));
    if (!result["passed"]) {
      ++failed;
      const Json& first = result["failures"][0];
      cases += concat("      <failure type=\"", as_xml(first["kind"]), "\" message=\"", as_xml(first["message"]), "\">",
                      remarks, "</failure>\n");
    }
    cases += concat("      <system-out>", as_xml(join(row_of(result), " | ")), "\n", remarks,
                    "</system-out>\n    </testcase>\n");
  }
  const std::string counts = concat("tests=\"", results.size(), "\" failures=\"", failed, "\" errors=\"0\"");
  return concat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites ", counts,
                ">\n  <testsuite name=\"tilewright.regress\" ", counts, ">\n", cases,
                "  </testsuite>\n</testsuites>\n");
}

}  // namespace tilewright
