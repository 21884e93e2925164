#include "compiler/cpu/cost_models.h"

#include <ranges>

#include "compiler/model.h"
#include "link/kernel_set.h"
#include "runtime/os/parallel.h"
#include "schedules/space/shipped_model.h"
#include "schedules/space/space.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/version.h"
#include "target/cpu.h"

namespace tilewright {
namespace {

std::vector<Example> examples_of(const Workload& workload, const CpuTarget& target, const Log& log) {
  std::vector<Record> records = log.records(key_of(workload), target);
  if (records.empty()) return {};
  const Space space(workload, target);
  std::erase_if(records, [&](const Record& record) {
    return record.stamp.generator != kCodeGeneratorVersion || space.objection(record.schedule) ||
           space.is_hopeless(record.schedule);
  });
  std::vector<Example> examples(records.size());
  parallel_for(records.size(), [&](std::size_t i) {
    const Record& record = records[i];
    examples[i] = {space.features(record.schedule),
                   record.failure ? std::nullopt : std::optional(record.relative_time)};
  });
  return examples;
}

}  // namespace

CostModel chosen_cost_model(const std::string& choice, const Notes& on_note) {
  if (choice == "none") return {};
  if (!choice.empty()) {
    const MappedFile file = map_file(choice);
    if (std::optional<CostModel> model = CostModel::load(file.text(), feature_version(), choice)) return *model;
    on_note(choice + " was trained on the features of another version of the tool, so it is ignored; train it again");
  }
  return shipped_cost_model();
}

Groups logged_examples(const std::vector<std::string>& models, const ModelOptions& options, const Log& log) {
  std::map<std::string, std::vector<Example>> groups;
  const std::vector<Target> targets = log.targets();
  const std::vector<Trade> trades = log.trades();
  for (const std::string& path : models) {
    const Model model = load_model(path, options);
    std::vector<Graph> graphs{model.graph};
    for (const Trade& trade : trades) {
      if (trade.weights == to_hex(model.hash)) graphs.push_back(narrowed(model.graph, trade.arithmetics()));
    }
    for (const auto& [graph, target, policy] : std::views::cartesian_product(graphs, targets, kLayoutPolicies)) {
      const CpuTarget* cpu = cpu_of(target);
      if (cpu == nullptr) continue;
      for (const WorkloadUse& use :
           list_workloads(graph, assign_layouts(graph, policy, cpu->vector_bytes), model.typical)) {
        const auto [group, is_new] = groups.try_emplace(target.key() + use.workload.id());
        if (is_new) group->second = examples_of(use.workload, *cpu, log);
      }
    }
  }
  std::erase_if(groups, [](const auto& group) { return group.second.size() < 2; });
  return groups | std::views::values | std::ranges::to<Groups>();
}

}  // namespace tilewright
