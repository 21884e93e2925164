#include "compiler/budget/trials.h"

#include "measure/program.h"
#include "measure/setting.h"
#include "schedules/space/space.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::optional<std::string> cause_of_failure(const Arithmetic& arithmetic, Workload workload, const CpuTarget& target,
                                            Runner& runner) {
  auto task = std::make_shared<Task>(*workload.task);
  task->arithmetic = &arithmetic;
  workload.task = task;
  const Setting setting = setting_for(workload, target, Weights::kInCache);
  if (!is_defined_on(workload, setting)) return "no inputs were found to check it on";
  const Space space(workload, target);
  const KernelImage image = ProgramCompiler(workload, target).compile(space.lower(space.default_schedule()));
  runner.submit(0, {setting, image, image, image, arithmetic.tolerance, probes_for(workload, setting)});
  const std::optional<Reply> reply = runner.collect().reply;
  if (!reply) return "its worker was lost";
  return reply->failure.transform([](const Failure& failure) { return failure.cause; });
}

}  // namespace

std::vector<const Arithmetic*> without_failed_trials(std::vector<const Arithmetic*> offers, const Workload& workload,
                                                     const CpuTarget& target, std::shared_ptr<Runner> workers,
                                                     const Notes& on_warning) {
  std::erase_if(offers, [&](const Arithmetic* arithmetic) {
    if (!arithmetic->needs_trial) return false;
    if (workers == nullptr) workers = std::make_shared<Runner>(RunnerOptions{});
    const std::optional<std::string> cause = cause_of_failure(*arithmetic, workload, target, *workers);
    if (cause)
      on_warning(concat(arithmetic->name, " failed its trial for ", workload.id(), ", and is left out: ", *cause));
    return cause.has_value();
  });
  return offers;
}

}  // namespace tilewright
