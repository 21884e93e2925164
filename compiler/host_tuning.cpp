#include "compiler/host_tuning.h"

#include <algorithm>
#include <set>

#include "compiler/cpu/cost_models.h"

namespace tilewright {
namespace {

constexpr double kShareOfHost = 0.2;  // Of the trials, or of the time.
// Most of a host's tasks are conversions and other plain loops, which gain nothing from more.
constexpr std::int64_t kMostTrialsOfTask = 40;

// Every layer keeps a trial for its baseline. Workloads that differ only in their layouts count once, so that the
// answer is the same for any host.
std::int64_t trials_of_host(std::int64_t trials, std::int64_t layers, const std::vector<WorkloadUse>& uses) {
  std::set<std::string> tasks;
  for (const WorkloadUse& use : uses) tasks.insert(use.workload.task_key);
  return std::min({static_cast<std::int64_t>(kShareOfHost * static_cast<double>(trials)),
                   kMostTrialsOfTask * std::ssize(tasks), std::max<std::int64_t>(trials - layers, 0)});
}

TuneOptions share_of_layers(TuneOptions options, const Tunable& layers, const Tunable& host) {
  if (options.trials)
    *options.trials -= trials_of_host(*options.trials, std::ssize(layers.workloads({})), host.workloads({}));
  if (options.time_budget) *options.time_budget *= 1 - kShareOfHost;
  return options;
}

// Its observer goes on counting from `done`.
TuneOptions rest_after(TuneOptions options, const TuneProgress& done) {
  if (options.trials) *options.trials -= done.trials;
  if (options.time_budget) *options.time_budget -= Seconds(done.seconds);
  options.observer.on_trial = [done, show = options.observer.on_trial](TuneProgress progress) {
    progress.trials += done.trials;
    progress.failed_trials += done.failed_trials;
    progress.seconds += done.seconds;
    show(progress);
  };
  return options;
}

}  // namespace

TuneResult tune_with_host(const Backend& backend, const Testbed& testbed, const Log& log, const TuneOptions& options,
                          const SearchContext& context) {
  SearchContext own = context;
  // The emulator gives the same on any machine, and a board would only be slower at it.
  if (backend.target()->has_exact_costs()) own.workers = nullptr;
  const Tunable* host = options.tunes_host ? backend.host() : nullptr;
  if (host == nullptr || host->workloads({}).empty()) return tune(backend, log, options, own);
  if (!testbed.is_runnable()) {
    options.observer.on_warning(say("code for ", testbed.cpu().cpu,
                                    " cannot run here, so the CPU's part is not tuned; name such a machine with ",
                                    Term::kWorker));
    return tune(backend, log, options, own);
  }

  SearchContext of_host = context;
  of_host.cost_model = chosen_cost_model(options.cost_model, options.observer.on_warning);
  TuneResult result = tune(backend, log, share_of_layers(options, backend, *host), own);
  options.observer.on_stage("The CPU's part, for " + host->target()->describe());
  const TuneResult rest = tune(*host, log, rest_after(options, result.progress), of_host);
  result.host = {rest.progress.trials, rest.default_cost, rest.tuned_cost};
  result.progress.trials += rest.progress.trials;
  result.progress.failed_trials += rest.progress.failed_trials;
  result.progress.seconds += rest.progress.seconds;
  if (result.stop_reason == StopReason::kExhausted) result.stop_reason = rest.stop_reason;
  return result;
}

}  // namespace tilewright
