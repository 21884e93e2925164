#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/accelerator.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/subject.h"
#include "compiler/accelerated.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;
using Values = std::vector<DeclaredValue>;

// What a command finds out. It is gathered as JSON and as text alike, and one of the two is printed.
class Findings {
 public:
  explicit Findings(bool as_json) : as_json_(as_json) {}

  void add_heading(const std::string& text, const Json& fields) {
    json_.update(fields);
    if (!as_json_) std::cout << printable(text) << "\n";
  }

  void add_ports(const Values& inputs, const Values& outputs) {
    std::vector<Row> rows;
    for (const auto& [role, values] : {std::pair{"input", inputs}, {"output", outputs}}) {
      Json& listed = json_[concat(role, "s")] = Json::array();
      for (const auto& [name, type] : values) {
        listed.push_back({{"name", name}, {"type", type}});
        rows.push_back({role, name, type});
      }
    }
    add_table({{"Role"}, {"Name"}, {"Type"}}, rows);
  }

  void add_unsupported(const std::vector<UnsupportedOperator>& operators) {
    Json& listed = json_["unsupported"] = Json::array();
    std::vector<Row> rows;
    for (const auto& [domain, op_type, nodes] : operators) {
      listed.push_back({{"domain", domain}, {"op_type", op_type}, {"nodes", nodes}});
      for (const std::string& node : nodes) rows.push_back({op_type, domain, node});
    }
    add_table({{"Unsupported"}, {"Domain"}, {"Node"}}, rows);
  }

  void add_tasks(const Resolution& resolution, const Target& target) {
    Json tasks = Json::array();
    std::vector<Row> rows;
    double total = 0;
    for (const auto& [use, coverage, schedule, reason] : resolution.workloads) {
      const double operations = use.workload.operations();
      const std::string node = use.origins.empty() ? "" : use.origins.front().node;
      total += operations * use.count;
      tasks.push_back({{"label", use.label},
                       {"workload", use.workload.id()},
                       {"node", node},
                       {"count", use.count},
                       {"operations", operations},
                       {"coverage", name_of(coverage)},
                       {"schedule", to_text(schedule)}});
      rows.push_back({use.label, concat(use.count), fixed(operations / 1e6, 2), std::string(name_of(coverage)), node});
    }
    if (!target.is_accelerator()) {  // Whose layers have been listed with their cycles.
      add_table({{"Task"}, {"Count", true}, {"MFLOP each", true}, {"Schedule"}, {"First node"}}, rows);
      if (!as_json_) std::cout << "\n";
    }
    add_coverage_fields(json_, resolution);
    add_heading(concat(coverage_text(resolution), " (", fixed(total / 1e9, 3), " GFLOP; ", describe(target), ")"),
                {{"operations", total}, {"target", target_to_json(target)}, {"tasks", tasks}});
  }

  void add_partition(const Model& model, const Json& report) {
    if (!as_json_) print_partition_report(report);
    add_heading(partition_text(*model.offload), report);
  }

  void finish() const {
    if (as_json_) print_json(json_);
  }

 private:
  void add_table(const std::vector<Column>& columns, const std::vector<Row>& rows) const {
    if (as_json_ || rows.empty()) return;
    std::cout << "\n";
    print_table(columns, rows);
  }

  bool as_json_;
  Json json_ = Json::object();
};

Values values_of(const std::vector<Port>& ports) {
  Values values;
  for (const Port& port : ports) values.push_back({port.name, concat(port.type)});
  return values;
}

void inspect_library(const SharedOptions& options, Findings& findings) {
  const Subject subject = open_subject(options);
  const LibraryInfo& info = subject.library.info();
  const Target target = parse_target(info.target, options.model);
  findings.add_heading(concat("Library '", info.name, "' of model ", info.model_hash, ", built by Tilewright ",
                              info.tool_version, " for ", describe(target)),
                       {{"name", info.name},
                        {"model_hash", info.model_hash},
                        {"tool_version", info.tool_version},
                        {"target", target_to_json(target)},
                        {"metadata", info.metadata}});
  if (const std::optional<Json> report = cycle_report_of(subject.library)) {
    findings.add_heading(concat("With ", describe(target_from_json((*report)["accelerator"], options.model)), ". ",
                                cycles_summary(*report)),
                         *report);
  }
  findings.add_ports(values_of(info.inputs), values_of(info.outputs));
}

void inspect_model(const SharedOptions& options, Findings& findings) {
  const Target target = chosen_target(options);
  const ModelSummary summary = summarise_model(options.model);
  findings.add_heading(concat("ONNX model of ", count_of(summary.node_count, "node"), ", opset ", summary.opset,
                              summary.producer.empty() ? "" : ", from ", summary.producer),
                       {{"node_count", summary.node_count}, {"opset", summary.opset}, {"producer", summary.producer}});
  Model model;
  try {
    model = chosen_model(options, Purpose::kPlanning);
  } catch (const InputError&) {
    // What the model says of itself is of most use when it cannot be imported.
    findings.add_ports(summary.inputs, summary.outputs);
    findings.add_unsupported(summary.unsupported);
    findings.finish();
    throw;
  }
  Values outputs;
  for (std::size_t k = 0; k < model.graph.output_names.size(); ++k) {
    outputs.push_back({model.graph.output_names[k], concat(model.graph[model.graph.main.results[k]].type)});
  }
  findings.add_ports(values_of(input_ports(model.graph)), outputs);
  findings.add_unsupported({});
  const Resolution resolution = resolve(model, chosen_log(options), target);
  if (model.offload) findings.add_partition(model, partition_report(model, resolution.recipe, options));
  findings.add_tasks(resolution, target);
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
    Findings findings(options.json);
    (is_library_file(options.model) ? inspect_library : inspect_model)(options, findings);
    findings.finish();
    return ExitStatus::kDone;
  });
}

}  // namespace tilewright
