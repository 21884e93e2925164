#include "tilewright/compiler.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "compiler/budget/tuning.h"
#include "compiler/compilation.h"
#include "compiler/fleet.h"
#include "compiler/host_tuning.h"
#include "compiler/outputs.h"
#include "compiler/verify/verify.h"
#include "link/dll/dll.h"
#include "measure/interrupt.h"
#include "support/format.h"

namespace tilewright {
namespace {

// Of the time, for the check and the race that end a run under an error budget.
constexpr double kShareToConfirm = 0.1;

// A build that names no target is for this machine, which is a mistake if the log was tuned for another kind.
void require_like_target(const Log& log, const Target& host) {
  const std::vector<Target> targets = log.targets();
  if (targets.empty() || std::ranges::any_of(targets, std::bind_front(are_alike, host))) return;
  std::string list;
  for (const Target& logged : targets) list += "\n  " + logged->describe();
  throw InputError(
      {.cause = concat("the log has nothing for a machine like this one (", host->describe(), "), only for:", list),
       .fix =
           say("give ", Term::kTarget, " the file that ", Term::kWriteTarget,
               " writes on the machine that was tuned, or build untuned for this one with ", Term::kTarget, " host")});
}

void check_outputs(const Compilation& compilation, const std::string& library, const BuildOptions& options) {
  check_destination(library, options);
  for (const std::string& output : {library, path_beside(library, ".h"), options.depfile}) {
    for (const std::string& input : {compilation.source().path, compilation.options().log}) {
      if (std::error_code missing; std::filesystem::equivalent(input, output, missing))
        throw InputError({output, "the build reads this file, and would replace it", "name another file"});
    }
  }
}

// `subject` is what the log should cover. An accelerator's records hold on any machine, so its host has to be covered
// only if the options name one.
void require_tuned(Compilation& compilation, const std::string& subject) {
  Tasks tasks = compilation.resolution().tasks();
  if (!compilation.options().machine.host.empty()) tasks.append_range(compilation.resolution().host_tasks);
  std::string lacking;
  for (const TaskInfo& task : tasks) {
    if (task.coverage != Coverage::kTuned)
      lacking += "\n  " + printable(concat(label_with_arithmetic(task), ": ", task.reason));
  }
  if (lacking.empty()) return;
  throw NotTuned({.cause = concat("'", compilation.options().log, "' does not cover ", subject, " (",
                                  coverage_text(tasks), ")", lacking),
                  .fix = "tune it with the same log, target, threads and shapes"},
                 tasks);
}

BuildResult build_fleet(Compilation& whole, const std::string& path, const BuildOptions& options) {
  for (Compilation* variant : options.require_tuned ? variants_to_be_tuned(whole) : std::vector<Compilation*>{})
    require_tuned(*variant, "the variant for " + variant->testbed().target()->describe());
  BuildResult result = write_library(compile_variants(whole, options), whole.float32_backend().model(), path, options);
  result.tasks = whole.principal().resolution().tasks();
  return result;
}

}  // namespace

Compiler::Compiler(std::unique_ptr<Compilation> compilation) : compilation_(std::move(compilation)) {}
Compiler::Compiler(Compiler&&) noexcept = default;
Compiler& Compiler::operator=(Compiler&&) noexcept = default;
Compiler::~Compiler() = default;

Compiler::Compiler(const std::string& path, CompilerOptions options)
    : Compiler(std::make_unique<Compilation>(path, std::move(options))) {}

Compiler Compiler::from_bytes(std::string bytes, CompilerOptions options, std::string weights_folder) {
  return Compiler(std::make_unique<Compilation>(
      ModelSource::from_bytes(std::move(bytes), "the model in memory", std::move(weights_folder)), std::move(options)));
}

std::vector<NodeSupport> Compiler::node_support() const {
  return tilewright::node_support(compilation_->source(), import_options(compilation_->options().model));
}

Inspection Compiler::inspect() const {
  Compilation& principal = compilation_->principal();
  const Backend& backend = principal.backend();
  const Graph& graph = backend.model().graph;
  Inspection inspection{.target = backend.target()->describe(), .tasks = principal.resolution().tasks()};
  for (const Port& port : input_ports(graph)) inspection.inputs.push_back({port.name, concat(port.type)});
  for (const auto& [name, id] : std::views::zip(graph.output_names, graph.main.results))
    inspection.outputs.push_back({name, concat(graph[id].type)});
  return inspection;
}

TuneResult Compiler::tune(const TuneOptions& options) {
  if (options.trials && *options.trials < 0) throw InputError({Term::kTrials, "the number is negative"});
  const Testbed& testbed = compilation_->testbed();
  const auto start = std::chrono::steady_clock::now();  // Time in a worker's queue is not spent from the budget.
  testbed.require_tunable();
  if (!testbed.fleet().empty()) {
    compilation_->note(concat("this tunes only ", variant_text(testbed),
                              "; for the others, tune on their machines and merge the logs"));
  } else if (testbed.workers() && !testbed.target()->has_exact_costs()) {
    options.observer.on_stage("Tuning for the worker's " + testbed.target()->describe());
  }
  if (const int cores = testbed.machine().threads; testbed.cpu().threads > cores && testbed.is_runnable())
    compilation_->note(concat("tuning for ", testbed.cpu().threads, " threads on ", count_of(cores, "core"),
                              " gives misleading times"));

  const SearchContext context{compilation_->float32_backend().first_cost_model(options.cost_model),
                              compilation_->options().seed, testbed.workers(), compilation_->options().machine.timeout};
  const bool has_budget = compilation_->options().budget.has_value();
  if (has_budget) settle_trade(*compilation_, options.observer);
  if (has_budget && options.time_budget && std::chrono::steady_clock::now() - start > *options.time_budget)
    options.observer.on_warning(
        "choosing the arithmetic took all the time; it is in the log, so tune again for trials");
  const auto search = [&](TuneOptions part, double share_of_time) {
    if (part.time_budget)
      part.time_budget = share_of_time * *part.time_budget - (std::chrono::steady_clock::now() - start);
    const Backend& backend = compilation_->backend();
    return tune_with_host(backend, testbed, compilation_->log_to_write(), part, context);
  };
  TuneResult result = search(options, has_budget ? 1 - kShareToConfirm : 1);
  if (has_budget && confirm_tuned_build(*compilation_, options.observer)) {
    // That is another graph, which needs a race and a selection of its own.
    const TuneResult raced = search({.trials = 0, .time_budget = options.time_budget, .observer = options.observer}, 1);
    result.default_cost = raced.default_cost;
    result.tuned_cost = raced.tuned_cost;
    result.kernel_cost = raced.kernel_cost;
  }
  if (has_budget) result.budget = budget_result(*compilation_, result, options);

  const Resolution& resolution = compilation_->resolution();
  result.layout_policy = name_of(resolution.plan.layout_policy);
  result.tasks = resolution.tasks();
  stop_if_interrupted();
  if (result.stop_reason == StopReason::kNoGain) {
    if (const std::optional<Message> remark = compilation_->backend().remark_on_limits(resolution.plan))
      compilation_->note(*remark);
  }
  return result;
}

void Compiler::check_build(const std::string& path, const BuildOptions& options) const {
  check_outputs(*compilation_, path, options);
  if (has_windows_extension(path, ".dll")) check_windows_target(compilation_->testbed().cpu());
  if (const std::optional<Problem> obstacle = compilation_->float32_backend().obstacle_to_building())
    throw InputError(*obstacle);
  compilation_->float32_backend().check_accuracy();
}

BuildResult Compiler::build(const std::string& path, const BuildOptions& options) const {
  check_outputs(*compilation_, path, options);
  if (!compilation_->variants().empty()) return build_fleet(*compilation_, path, options);
  const Target& target = compilation_->testbed().target();
  if (compilation_->options().machine.target.empty()) require_like_target(compilation_->log(), target);
  const Resolution& resolution = compilation_->resolution();
  if (options.require_tuned) require_tuned(*compilation_, "the model");
  if (const std::int64_t borrowed = resolution.count(Coverage::kBorrowed); borrowed > 0)
    compilation_->note(say("the log has only a near match for ", count_of(borrowed, "task"), "; see ", Term::kExplain));

  const Backend& backend = compilation_->backend();
  backend.check_accuracy();
  BuildResult result =
      write_library(backend.compile(resolution.plan, options, Randomness::kAsModelled), backend.model(), path, options);
  backend.save_beside(path);
  result.tasks = resolution.tasks();
  return result;
}

Verification Compiler::verify(const VerifyOptions& options) { return tilewright::verify(*compilation_, options); }

}  // namespace tilewright
