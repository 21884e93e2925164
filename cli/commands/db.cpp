#include <filesystem>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/variants.h"
#include "cli/view.h"
#include "compiler/budget/promise.h"
#include "compiler/compilation.h"
#include "support/budget.h"
#include "support/files.h"
#include "support/open_file.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

struct DbCommand {
  SharedOptions shared;
  std::string output;
  std::vector<std::string> sources;
  std::int64_t keep = 64;
};

void require_log(const std::string& path) {
  if (!std::filesystem::exists(path)) throw InputError({path, "there is no such log", "check the path"});
}

double milliseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }
std::string counts_text(const LogCounts& counts) {
  const std::string records = count_of(counts.records, "record");
  const std::string selections = count_of(counts.selections, "selection");
  if (counts.trades == 0) return concat(records, " and ", selections);
  return concat(records, ", ", selections, " and ", count_of(counts.trades, "trade"));
}

Json json_of(const LogCounts& counts) {
  return {{"record_count", counts.records}, {"selection_count", counts.selections}, {"trade_count", counts.trades}};
}

Json json_of(const WorkloadSummary& summary) {
  Json json{{"label", summary.label},
            {"task", summary.workload.task},
            {"layouts", summary.workload.layouts},
            {"sizes", summary.workload.sizes},
            {"target", summary.target.key()},
            {"record_count", summary.records},
            {"failed_count", summary.failures},
            {"best", nullptr}};
  if (const auto& best = summary.best) {
    const auto [amount, unit] = best->median_cost();
    const bool is_time = unit == CostUnit::kNanoseconds;
    json["best"] = {{"schedule", to_text(best->schedule)},
                    {is_time ? "time_ms" : "cycles", is_time ? amount / 1e6 : amount},
                    {"relative_time", best->relative_time},
                    {"date", best->stamp.date}};
  }
  return json;
}

Json json_of(const Selection& selection) {
  return {{"model", selection.model},
          {"target", selection.target.key()},
          {"layout_policy", name_of(selection.layout_policy)},
          {"latency_ms",
           {{"default", milliseconds(selection.default_nanoseconds)},
            {"tuned", milliseconds(selection.tuned_nanoseconds)}}},
          {"date", selection.stamp.date}};
}

Json json_of(const Trade& trade) {
  return {{"model", trade.model},
          {"target", trade.target.key()},
          {"weights", trade.weights},
          {"error", error_fields(trade.budget, trade.error)},
          {"sample_count", trade.samples},
          {"layer_count", trade.layers.size()},
          {"narrowed_layer_count", trade.arithmetics().size()},
          {"date", trade.stamp.date}};
}

void list_as_json(const Log& log) {
  Json json = json_of(log.counts());
  json.update({{"format_version", kLogFormatVersion},
               {"targets", Json::object()},
               {"tasks", Json::array()},
               {"selections", Json::array()},
               {"trades", Json::array()}});
  for (const WorkloadSummary& summary : log.summaries()) {
    json["targets"][summary.target.key()] = summary.target->to_json();
    json["tasks"].push_back(json_of(summary));
  }
  for (const Selection& selection : log.selections()) {
    json["targets"][selection.target.key()] = selection.target->to_json();
    json["selections"].push_back(json_of(selection));
  }
  for (const Trade& trade : log.trades()) {
    json["targets"][trade.target.key()] = trade.target->to_json();
    json["trades"].push_back(json_of(trade));
  }
  print_json(json);
}

void list_trades(const Log& log) {
  std::vector<Row> rows;
  for (const Trade& trade : log.trades()) {
    rows.push_back({trade.model, to_text(trade.budget), concat(std::setprecision(2), trade.error),
                    concat(trade.arithmetics().size(), " of ", trade.layers.size()), trade.weights,
                    trade.stamp.date.substr(0, 10), trade.target->describe()});
  }
  if (rows.empty()) return;
  print_table({{"Narrowed"}, {"Budget"}, {"Error", true}, {"Layers", true}, {"Weights"}, {"Date"}, {"Target"}}, rows);
  std::cout << "\n";
}

void list_as_tables(const Log& log) {
  const std::vector<WorkloadSummary> summaries = log.summaries();
  for (auto next = summaries.begin(); next != summaries.end();) {
    const Target& target = next->target;
    std::vector<Row> rows;
    for (; next != summaries.end() && next->target == target; ++next) {
      const auto& best = next->best;
      rows.push_back({next->label, concat(next->records), concat(next->failures),
                      best ? cost_text(best->median_cost()) : "-", best ? fixed(1 / best->relative_time, 2) + "x" : "-",
                      best ? to_text(best->schedule) : "-"});
    }
    std::cout << printable(target->describe()) << "\n";
    print_table({{"Task"}, {"Trials", true}, {"Failed", true}, {"Best", true}, {"Gain", true}, {"Schedule"}}, rows);
    std::cout << "\n";
  }
  std::vector<Row> rows;
  for (const Selection& selection : log.selections()) {
    rows.push_back({selection.model, milliseconds_text(milliseconds(selection.default_nanoseconds)),
                    milliseconds_text(milliseconds(selection.tuned_nanoseconds)),
                    std::string(name_of(selection.layout_policy)), selection.stamp.date.substr(0, 10),
                    selection.target->describe()});
  }
  if (!rows.empty()) {
    print_table({{"Selected for"}, {"Default", true}, {"Tuned", true}, {"Layouts"}, {"Date"}, {"Target"}}, rows);
    std::cout << "\n";
  }
  list_trades(log);
  std::cout << counts_text(log.counts()) << "\n";
}

void list(const DbCommand& command) {
  note_missing_log(command.shared);
  (command.shared.json ? list_as_json : list_as_tables)(Log::open_to_read(command.shared.compiler.log));
}

// Adds their table, and returns them as JSON.
Json explained(const Tasks& tasks, Printout& out) {
  Json listed = Json::array();
  std::vector<Row> rows;
  for (const TaskInfo& task : tasks) {
    listed.push_back({{"label", task.label},
                      {"workload", task.workload},
                      {"arithmetic", task.arithmetic},
                      {"coverage", name_of(task.coverage)},
                      {"reason", task.reason},
                      {"schedule", task.schedule}});
    rows.push_back({label_with_arithmetic(task), std::string(name_of(task.coverage)), task.reason});
  }
  out.add_table({{"Task"}, {"Schedule"}, {"Why"}}, rows);
  return listed;
}

void explain(const DbCommand& command) {
  OutputGuard(command.shared).check();
  const Compiler compiler = open_compiler(command.shared);
  const Inspection inspection = compiler.inspect();
  Compilation& principal = compiler.compilation().principal();
  const std::optional<Selection>& selection = principal.resolution().selection;
  Printout out;
  const Json tasks = explained(inspection.tasks, out);
  out.add_line(concat(coverage_text(inspection.tasks), " (", inspection.target, ")"),
               coverage_fields(inspection.tasks));
  if (const Tasks& of_host = principal.resolution().host_tasks; !of_host.empty()) {
    Json host = coverage_fields(of_host);
    host["tasks"] = explained(of_host, out);
    out.add_line(concat(coverage_text(of_host), " (", Target(principal.testbed().cpu())->describe(), ")"),
                 {{"host", host}});
  }
  out.add_fields({{"selection", selection ? json_of(*selection) : Json()}, {"tasks", tasks}});
  if (const std::optional<Trade>& trade = principal.trade()) add_budget(trade->budget, trade->error, out);
  add_variants(compiler.compilation(), out);
  out.print(command.shared.json);
}

void export_log(const DbCommand& command) {
  const std::string& db = command.shared.compiler.log;
  require_log(db);
  OutputGuard(command.shared).writes("-o", command.output, {.kind = FileKind::kExportedLog}).check();
  const std::string text = Log::open_to_read(db).to_json_lines();
  if (command.output.empty()) {
    if (command.shared.json)
      throw InputError({"--json", "the export itself would go to standard output", "add -o FILE"});
    std::cout << text;
    return;
  }
  write_file(command.output, text);
  const File copy = File::in_memory();  // The output may be a pipe.
  copy.append(text);
  const LogCounts written = Log::open_to_read(copy.proc_path()).counts();
  if (command.shared.json) return print_json(json_of(written));
  std::cout << "Wrote " << counts_text(written) << " to " << command.output << "\n";
}

void print_change(const DbCommand& command, const Log& log, const std::string& verb, const LogCounts& change) {
  if (command.shared.json) {
    Json json = json_of(log.counts());
    json[verb] = json_of(change);
    print_json(json);
  } else {
    std::cout << command.shared.compiler.log << ": " << verb << " " << counts_text(change) << "; it holds "
              << counts_text(log.counts()) << "\n";
  }
}

void merge(const DbCommand& command) {
  std::vector<Log> sources;
  for (const std::string& path : command.sources) {
    require_log(path);
    // A log has all that it has, and reading it while writing it would wait for its own lock.
    std::error_code no_such_db;
    if (!std::filesystem::equivalent(path, command.shared.compiler.log, no_such_db))
      sources.push_back(Log::open_to_read(path));
  }
  Log log = Log::open_to_write(command.shared.compiler.log);
  print_change(command, log, "added", log.merge(sources));
}

void prune(const DbCommand& command) {
  require_log(command.shared.compiler.log);
  Log log = Log::open_to_write(command.shared.compiler.log);
  print_change(command, log, "removed", log.prune(static_cast<int>(command.keep)));
}

}  // namespace

void add_db_command(Command program) {
  const Command db = program.subcommand({
      .name = "db",
      .summary = "List, explain, export, import, merge and prune tuning logs",
      .examples = {"tune db list", "tune db export -o model.jsonl"},
  });
  auto& state = db.state<DbCommand>();
  const auto add = [&](const CommandHelp& help, void (*action)(const DbCommand&)) {
    const Command command = db.subcommand(help);
    add_shared_options(command, state.shared, {Shared::kDb, Shared::kJson});
    command.on_run([&state, action] {
      action(state);
      return ExitStatus::kDone;
    });
    return command;
  };

  add({"list",
       "Show each task's trials and best schedule, and each model's selection and trades",
       {"tune db list --db nightly.db"}},
      list);
  add_shared_options(
      add({"explain", "Say for each task which record a build uses, or why none", {"tune db explain model.onnx"}},
          explain),
      state.shared, {Shared::kModel, Shared::kInputs, Shared::kTarget});
  add({"export",
       "Write the best schedules, the selections and the trades as JSON Lines",
       {"tune db export -o model.jsonl"}},
      export_log)
      .option("-o,--output", "FILE", state.output, "Where to write; standard output without it");
  add({"import", "Add exported files to the log", {"tune db import model.jsonl"}}, merge)
      .option("FILE", "", state.sources, "What `tune db export` wrote")
      .required();
  add({"merge", "Add other logs to the log", {"tune db merge laptop.db server.db --db all.db"}}, merge)
      .option("OTHER.db", "", state.sources, "Databases or exports")
      .required();
  add({"prune", "Drop most records, keeping the best and enough to learn from", {"tune db prune --keep 32"}}, prune)
      .option("--keep", "N", state.keep, "Records to keep for each task", {.least = 1});
}

}  // namespace tilewright
