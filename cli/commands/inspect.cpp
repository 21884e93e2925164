#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output_guard.h"
#include "cli/variants.h"
#include "cli/view.h"
#include "compiler/budget/promise.h"
#include "support/budget.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

template <typename Ports>
void add_ports(const Ports& inputs, const Ports& outputs, Printout& out) {
  std::vector<Row> rows;
  for (const auto& [role, ports] : {std::pair{"input", inputs}, {"output", outputs}}) {
    Json listed = Json::array();
    for (const auto& port : ports) {
      listed.push_back({{"name", port.name}, {"type", concat(port.type)}});
      rows.push_back({role, port.name, concat(port.type)});
    }
    out.add_fields({{concat(role, "s"), listed}});
  }
  out.add_table({{"Role"}, {"Name"}, {"Type"}}, rows);
}

void add_unsupported(const std::vector<UnsupportedOperator>& operators, Printout& out) {
  Json listed = Json::array();
  std::vector<Row> rows;
  for (const auto& [domain, op_type, nodes] : operators) {
    listed.push_back({{"domain", domain}, {"op_type", op_type}, {"nodes", nodes}});
    for (const std::string& node : nodes) rows.push_back({op_type, domain, node});
  }
  out.add_fields({{"unsupported", listed}});
  out.add_table({{"Unsupported"}, {"Domain"}, {"Node"}}, rows);
}

void add_totals(const Tasks& tasks, const Target& target, Printout& out) {
  Json listed = Json::array();
  double total = 0;
  for (const TaskInfo& task : tasks) {
    total += task.operations * static_cast<double>(task.count);
    listed.push_back({{"label", task.label},
                      {"workload", task.workload},
                      {"node", task.node},
                      {"count", task.count},
                      {"operations", task.operations},
                      {"arithmetic", task.arithmetic},
                      {"coverage", name_of(task.coverage)},
                      {"schedule", task.schedule}});
  }
  out.add_fields(coverage_fields(tasks));
  out.add_line(concat(coverage_text(tasks), " (", fixed(total / 1e9, 3), " GFLOP; ", target->describe(), ")"),
               {{"operations", total}, {"target", target->to_json()}, {"tasks", listed}});
}

void inspect_library(Compilation& compilation, Printout& out) {
  const LibraryInfo info = compilation.runnable().info();
  const Target target = info.target;
  out.add_line(concat("Library '", info.name, "' of model ", info.model_hash, ", built by Tilewright ",
                      info.tool_version, " for ", target->describe()),
               {{"name", info.name},
                {"model_hash", info.model_hash},
                {"tool_version", info.tool_version},
                {"target", target->to_json()},
                {"metadata", info.metadata}});
  add_variants(info, out);
  if (const std::optional<ErrorBudget> budget = budget_of(info))
    out.add_line("Narrowed within a budget of " + to_text(*budget));
  view_of(compilation)->add_library(out);
  add_ports(info.inputs, info.outputs, out);
}

void inspect_model(const Compiler& compiler, Printout& out, bool as_json) {
  Compilation& compilation = compiler.compilation();
  compilation.testbed();  // A bad target is refused before anything is listed.
  const ModelSummary summary = summarise_model(compilation.source());
  out.add_line(concat("ONNX model of ", count_of(summary.node_count, "node"), ", opset ", summary.opset,
                      summary.producer.empty() ? "" : ", from ", summary.producer),
               {{"node_count", summary.node_count}, {"opset", summary.opset}, {"producer", summary.producer}});
  try {
    compilation.float32_backend();
  } catch (const InputError&) {
    // What the model says of itself is of most use when it cannot be imported.
    add_ports(summary.inputs, summary.outputs, out);
    add_unsupported(summary.unsupported, out);
    out.print(as_json);
    throw;
  }
  const Inspection inspection = compiler.inspect();
  add_ports(inspection.inputs, inspection.outputs, out);
  add_unsupported({}, out);
  Tasks shown = inspection.tasks;
  for (TaskInfo& task : shown) task.label = label_with_arithmetic(task);
  Compilation& principal = compilation.principal();
  view_of(principal)->add_tasks(shown, out);
  add_totals(inspection.tasks, principal.testbed().target(), out);
  view_of(principal)->add_limit(out);
  if (const std::optional<Trade>& trade = principal.trade()) add_budget(trade->budget, trade->error, out);
  add_variants(compilation, out);
}

}  // namespace

void add_inspect_command(Command program) {
  const Command command = program.subcommand({
      .name = "inspect",
      .summary = "List inputs, outputs, tasks, what the log covers, and unsupported nodes",
      .examples = {"tune inspect model.onnx", "tune inspect model.onnx --dim batch=8 --json",
                   "tune inspect model.onnx --target edge16 --deny-op Resize"},
  });
  auto& options = command.state<SharedOptions>();
  add_shared_options(command, options,
                     {Shared::kModelOrLibrary, Shared::kInputs, Shared::kDb, Shared::kTarget, Shared::kJson});
  command.on_run([&options] {
    OutputGuard(options).check();
    const Compiler compiler = open_compiler(options);
    Printout out;
    compiler.compilation().is_library() ? inspect_library(compiler.compilation(), out)
                                        : inspect_model(compiler, out, options.json);
    out.print(options.json);
    return ExitStatus::kDone;
  });
}

}  // namespace tilewright
