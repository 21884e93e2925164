#include "database/tables.h"

#include <map>

#include "database/text_form.h"
#include "database/text_reader.h"
#include "support/budget.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

constexpr std::string_view kWorkloads =
    "SELECT w.id, task, layouts, sizes, family, extents, label, description "
    "FROM workloads w JOIN targets t ON t.id = target ";

constexpr std::string_view kRecords =
    "SELECT id, schedule, fingerprint, date, tool, generator, failure, cause, samples, relative_time, "
    "predicted_time FROM records WHERE workload = ? ";

constexpr std::string_view kIsSuperseded =
    "EXISTS (SELECT 1 FROM selections later WHERE (later.structure, later.sizes, later.target) = "
    "(s.structure, s.sizes, s.target) AND "
    "(later.choices != '[]', later.date) > (s.choices != '[]', s.date))";

constexpr std::string_view kTradeColumns =
    "structure, sizes, model, weights, max_error, metric, command, error, samples, float32_nanoseconds, nanoseconds, "
    "layers, curve, date, tool, generator";

constexpr std::string_view kTradeIsSuperseded =
    "EXISTS (SELECT 1 FROM trades l WHERE (l.structure, l.sizes, l.target, l.weights, l.max_error, l.metric, "
    "l.command) = (s.structure, s.sizes, s.target, s.weights, s.max_error, s.metric, s.command) AND l.date > s.date)";

std::vector<WorkloadRow> workloads_from(Query rows, const std::string& where) {
  std::vector<WorkloadRow> workloads;
  std::map<std::string, Target> targets;
  while (rows.next()) {
    const auto [target, is_new] = targets.try_emplace(rows.text(7));
    if (is_new) target->second = parse_target(target->first, where);
    workloads.push_back({rows.integer(0),
                         {.workload = {rows.text(1), rows.text(2), parse_integers(rows.text(3), where)},
                          .likeness = {rows.text(4), parse_integers(rows.text(5), where)},
                          .label = rows.text(6),
                          .target = target->second}});
  }
  return workloads;
}

Stamp stamp_from(const Query& row, int first) {
  return {row.text(first), row.text(first + 1), static_cast<int>(row.integer(first + 2))};
}

std::optional<double> optional_real(const Query& row, int column) {
  return row.is_null(column) ? std::nullopt : std::optional(row.real(column));
}

RecordRow record_from(const Query& row, const WorkloadRow& workload, const std::string& where) {
  Record record = workload.common;
  record.schedule = parse_schedule(row.text(1), where);
  record.fingerprint = parse_fingerprint(row.text(2), where);
  record.stamp = stamp_from(row, 3);
  if (!row.is_null(6)) record.failure = {parse_failure_kind(row.text(6), where), row.text(7)};
  record.samples = parse_integers(row.text(8), where);
  record.relative_time = row.real(9);
  record.predicted_time = optional_real(row, 10);
  return {row.integer(0), std::move(record)};
}

std::int64_t target_id(Connection& connection, const Target& target) {
  const std::string& key = target.key();
  if (const auto id = connection.integer("SELECT id FROM targets WHERE key = ?", key)) return *id;
  return connection
      .integer("INSERT INTO targets (key, description) VALUES (?, ?) RETURNING id", key, to_json_text(target))
      .value_or(0);
}

}  // namespace

std::optional<WorkloadRow> find_workload(const Connection& connection, const WorkloadKey& key, const Target& target) {
  std::vector<WorkloadRow> found =
      workloads_from(connection.query(concat(kWorkloads, "WHERE task = ? AND layouts = ? AND sizes = ? AND key = ?"),
                                      key.task, key.layouts, to_column(key.sizes), target.key()),
                     connection.path());
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

std::vector<WorkloadRow> read_workloads(const Connection& connection) {
  return workloads_from(connection.query(concat(kWorkloads, "ORDER BY key, task, layouts, sizes")), connection.path());
}

std::int64_t extend_catalogue(Catalogue& catalogue, const Connection& connection, std::int64_t last_id) {
  const std::string& where = connection.path();
  std::map<std::int64_t, Target> targets;
  Query rows = connection.query(
      "SELECT id, task, layouts, sizes, family, extents, target FROM workloads WHERE id > ? ORDER BY id", last_id);
  while (rows.next()) {
    const auto [target, is_new] = targets.try_emplace(rows.integer(6));
    if (is_new) {
      Query description = connection.query("SELECT description FROM targets WHERE id = ?", target->first);
      description.next();
      target->second = parse_target(description.text(0), where);
    }
    catalogue.add({rows.text(1), rows.text(2), parse_integers(rows.text(3), where)},
                  {rows.text(4), parse_integers(rows.text(5), where)}, target->second);
    last_id = rows.integer(0);
  }
  return last_id;
}

std::vector<RecordRow> read_records(const Connection& connection, const WorkloadRow& workload) {
  std::vector<RecordRow> records;
  for (Query rows = connection.query(concat(kRecords, "ORDER BY date, fingerprint"), workload.id); rows.next();) {
    records.push_back(record_from(rows, workload, connection.path()));
  }
  return records;
}

std::optional<RecordRow> read_best(const Connection& connection, const WorkloadRow& workload) {
  Query rows = connection.query(
      concat(kRecords, "AND failure IS NULL ORDER BY generator DESC, relative_time, date, fingerprint LIMIT 1"),
      workload.id);
  if (!rows.next()) return std::nullopt;
  return record_from(rows, workload, connection.path());
}

std::vector<Selection> read_selections(const Connection& connection, Superseded superseded) {
  const std::string& where = connection.path();
  Query rows = connection.query(
      concat("SELECT structure, sizes, description, model, layout_policy, choices, default_nanoseconds, "
             "tuned_nanoseconds, date, tool, generator, rewrites FROM selections s JOIN targets t ON t.id = "
             "target WHERE ? OR NOT ",
             kIsSuperseded, " ORDER BY date DESC, key, structure, sizes"),
      superseded == Superseded::kInclude);
  std::vector<Selection> selections;
  while (rows.next()) {
    selections.push_back({.graph = {rows.text(0), rows.text(1)},
                          .target = parse_target(rows.text(2), where),
                          .model = rows.text(3),
                          .layout_policy = parse_layout_policy(rows.text(4), where),
                          .rewrites = parse_rewrites(rows.text(11), where),
                          .choices = parse_choices(rows.text(5), where),
                          .default_nanoseconds = rows.integer(6),
                          .tuned_nanoseconds = rows.integer(7),
                          .stamp = stamp_from(rows, 8)});
  }
  return selections;
}

std::int64_t delete_superseded_selections(Connection& connection) {
  return connection.change(concat("DELETE FROM selections AS s WHERE ", kIsSuperseded));
}

void delete_provisional_selections(Connection& connection, const GraphKey& graph, const Target& target) {
  connection.change(
      "DELETE FROM selections WHERE structure = ? AND sizes = ? AND target = ? AND choices = '[]' AND rewrites != '[]'",
      graph.structure, graph.sizes, target_id(connection, target));
}

void update_choices(Connection& connection, const Selection& selection) {
  connection.change("UPDATE selections SET choices = ? WHERE structure = ? AND sizes = ? AND target = ? AND date = ?",
                    to_column(selection.choices), selection.graph.structure, selection.graph.sizes,
                    target_id(connection, selection.target), selection.stamp.date);
}

std::vector<Trade> read_trades(const Connection& connection, Superseded superseded,
                               const std::optional<std::string>& structure) {
  const std::string& where = connection.path();
  Query rows =
      connection.query(concat("SELECT ", kTradeColumns, ", description FROM trades s JOIN targets t ON t.id = target ",
                              "WHERE (? OR structure = ?) AND (? OR NOT ", kTradeIsSuperseded,
                              ") ORDER BY date DESC, key, structure, sizes, weights, metric, command, max_error"),
                       !structure, structure.value_or(""), superseded == Superseded::kInclude);
  std::vector<Trade> trades;
  while (rows.next()) {
    trades.push_back({.graph = {rows.text(0), rows.text(1)},
                      .target = parse_target(rows.text(16), where),
                      .model = rows.text(2),
                      .weights = rows.text(3),
                      .budget = {rows.real(4), parse_metric(rows.text(5), where), rows.text(6)},
                      .error = rows.real(7),
                      .samples = rows.integer(8),
                      .float32_nanoseconds = rows.integer(9),
                      .nanoseconds = rows.integer(10),
                      .layers = parse_layers(rows.text(11), where),
                      .curve = parse_curve(rows.text(12), where),
                      .stamp = stamp_from(rows, 13)});
  }
  return trades;
}

std::int64_t delete_superseded_trades(Connection& connection) {
  return connection.change(concat("DELETE FROM trades AS s WHERE ", kTradeIsSuperseded));
}

std::int64_t workload_id(Connection& connection, const Record& record) {
  const std::int64_t target = target_id(connection, record.target);
  const WorkloadKey& key = record.workload;
  const std::string sizes = to_column(key.sizes);
  connection.change(
      "INSERT INTO workloads (target, task, layouts, sizes, family, extents, label) VALUES (?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO NOTHING",
      target, key.task, key.layouts, sizes, record.likeness.family, to_column(record.likeness.extents), record.label);
  return connection
      .integer("SELECT id FROM workloads WHERE task = ? AND layouts = ? AND sizes = ? AND target = ?", key.task,
               key.layouts, sizes, target)
      .value_or(0);
}

std::int64_t insert(Connection& connection, std::int64_t workload, const Record& record) {
  const auto& failure = record.failure;
  return connection.change(
      "INSERT INTO records (workload, schedule, fingerprint, date, tool, generator, failure, cause, samples, "
      "relative_time, predicted_time) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
      workload, to_column(record.schedule), to_hex(record.fingerprint), record.stamp.date, record.stamp.tool,
      record.stamp.generator, failure.transform([](const Failure& known) { return name_of(known.kind); }),
      failure.transform([](const Failure& known) { return known.cause; }), to_column(record.samples),
      failure ? std::nullopt : std::optional(record.relative_time), record.predicted_time);
}

std::int64_t insert(Connection& connection, const Selection& selection) {
  return connection.change(
      "INSERT INTO selections (target, structure, sizes, model, layout_policy, choices, default_nanoseconds, "
      "tuned_nanoseconds, date, tool, generator, rewrites) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON "
      "CONFLICT DO NOTHING",
      target_id(connection, selection.target), selection.graph.structure, selection.graph.sizes, selection.model,
      name_of(selection.layout_policy), to_column(selection.choices), selection.default_nanoseconds,
      selection.tuned_nanoseconds, selection.stamp.date, selection.stamp.tool, selection.stamp.generator,
      to_column(selection.rewrites));
}

std::int64_t insert(Connection& connection, const Trade& trade) {
  return connection.change(
      concat("INSERT INTO trades (target, ", kTradeColumns,
             ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"),
      target_id(connection, trade.target), trade.graph.structure, trade.graph.sizes, trade.model, trade.weights,
      trade.budget.limit, name_of(trade.budget.metric), trade.budget.command, trade.error, trade.samples,
      trade.float32_nanoseconds, trade.nanoseconds, to_column(trade.layers), to_column(trade.curve), trade.stamp.date,
      trade.stamp.tool, trade.stamp.generator);
}

}  // namespace tilewright
