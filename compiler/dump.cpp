#include "compiler/dump.h"

#include <filesystem>
#include <iomanip>

#include "graph/workload.h"
#include "support/error.h"
#include "support/files.h"
#include "support/table.h"

namespace tilewright {

PassOptions dumping_to(const std::string& folder, PassOptions options) {
  if (folder.empty()) return options;
  if (std::error_code error; !std::filesystem::create_directories(folder, error) && error)
    throw InputError({folder, "cannot create the folder: " + error.message()});
  options.after_pass = [folder, number = 0](std::string_view pass, const Graph& graph) mutable {
    write_file(concat(folder, "/", std::setw(2), std::setfill('0'), number++, "-", pass, ".graph"),
               [&](std::ostream& out) { out << graph; });
  };
  return options;
}

void dump_plan(const std::string& folder, const Graph& graph, const std::vector<Layout>& layouts, const Plan& plan,
               const SizeValues& typical) {
  std::multimap<std::string, const Rewrite*> decisions;
  for (const Rewrite& decision : graph.decisions) decisions.emplace(decision.site, &decision);
  std::vector<Row> rewrites;
  for (std::size_t id = 0; id < graph.tensors.size(); ++id) {
    const TensorInfo& tensor = graph.tensors[id];
    for (auto [at, end] = decisions.equal_range(tensor.site); at != end; ++at)
      rewrites.push_back({at->second->name, tensor.site, at->second->choice, concat("t", id), tensor.name});
  }
  std::vector<Row> tasks;
  for_each_step(graph.main, [&](const Step& step) {
    if (!std::holds_alternative<RunTask>(step.action)) return;
    const TensorId id = step.outputs[0];
    const std::string workload = workload_of(step, layouts, typical).id();
    const auto chosen = plan.schedules.find(workload);
    tasks.push_back({concat("t", id), graph[id].site, to_text(layouts[id]), workload,
                     chosen != plan.schedules.end() ? to_text(chosen->second) : "default"});
  });
  write_file(folder + "/plan.txt",
             concat("Layout policy: ", name_of(plan.layout_policy), "\n\n",
                    table_text({{"Rewrite"}, {"Site"}, {"Choice"}, {"Tensor"}, {"Name"}}, rewrites), "\n",
                    table_text({{"Task"}, {"Site"}, {"Layout"}, {"Workload"}, {"Schedule"}}, tasks)));
}

}  // namespace tilewright
