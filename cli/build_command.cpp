#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/accelerator.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/subject.h"
#include "compiler/build.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

struct BuildCommand {
  SharedOptions shared;
  std::string output;
  BuildOptions build;
  bool require_tuned = false;
};

void report_untuned(const Resolution& resolution, const SharedOptions& options) {
  std::cerr << "error: --require-tuned: '" << options.db << "' does not cover the model (" << coverage_text(resolution)
            << ")\n";
  for (const ResolvedWorkload& workload : resolution.workloads) {
    if (workload.coverage == Coverage::kTuned) continue;
    std::cerr << "  " << printable(concat(workload.use.label, ": ", workload.reason)) << "\n";
  }
  std::cerr << "fix: run `tune " << options.model << "` with the same log, target, threads and shapes\n";
}

ExitStatus build(const BuildCommand& command) {
  const SharedOptions& options = command.shared;
  check_destination(command.output, command.build);
  OutputGuard(options).writes_library(command.output, options).writes("--depfile", command.build.depfile).check();
  const Target target = chosen_target(options);
  const Log log = chosen_log(options);
  if (options.target.empty()) require_like_target(log, target);
  const Model model = chosen_model(options);
  const Resolution resolution = resolve(model, log, target);

  nlohmann::ordered_json json;
  add_coverage_fields(json, resolution);
  add_partition_fields(json, model);
  json["target"] = target_to_json(target);
  if (command.require_tuned && resolution.count(Coverage::kTuned) < std::ssize(resolution.workloads)) {
    report_untuned(resolution, options);
    if (options.json) print_json(json);
    return ExitStatus::kCheckFailed;
  }
  if (const std::int64_t borrowed = resolution.count(Coverage::kBorrowed); borrowed > 0) {
    note(concat("the log has only a near match for ", count_of(borrowed, "task"), "; see `tune db explain`"));
  }

  const BuildSummary summary = build_library(model, resolution.recipe, target, command.output, command.build);
  save_scales_beside(command.output, model, options);
  if (options.json) {
    json.update({{"library", command.output},
                 {"header", summary.header_path},
                 {"library_bytes", summary.library_bytes},
                 {"kernel_count", summary.kernel_count}});
    print_json(json);
  } else {
    std::cout << "Wrote " << command.output << " (" << fixed(static_cast<double>(summary.library_bytes) / 1e6, 1)
              << " MB)" << (summary.header_path.empty() ? "" : " and ") << summary.header_path << " for "
              << describe(target) << "\n"
              << coverage_text(resolution) << "\n";
    if (model.offload) std::cout << partition_text(*model.offload) << "\n";
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_build_command(Command program) {
  const Command command = program.subcommand({
      .name = "build",
      .summary = "Build a library from the log, without measuring anything",
      .examples = {"tune build model.onnx -o model.so",
                   "tune build model.onnx -o model.so --db model.jsonl --target prod.json --require-tuned"},
  });
  auto& state = command.state<BuildCommand>();
  add_shared_options(command, state.shared, {Shared::kModel});
  command.option("-o,--output", "OUT.so", state.output, "The library, static if it ends in .a; OUT.h goes beside it")
      .required();
  command.option("--name", "NAME", state.build.name, "The prefix of the library's symbols");
  command.option("--depfile", "FILE", state.build.depfile, "Also list the model's files, as a rule for Make or Ninja");
  command.flag("--require-tuned", state.require_tuned, "Fail unless the log has an exact record for every task");
  add_shared_options(command, state.shared, {Shared::kInputs, Shared::kDb, Shared::kTarget, Shared::kJson});
  command.on_run([&state] { return build(state); });
}

}  // namespace tilewright
