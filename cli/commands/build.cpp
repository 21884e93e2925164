#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output_guard.h"
#include "cli/variants.h"
#include "cli/view.h"
#include "cli/wording.h"
#include "compiler/outputs.h"
#include "compiler/summary.h"

namespace tilewright {
namespace {

struct BuildCommand {
  SharedOptions shared;
  std::string output;
  BuildOptions build;
};

void add_contents(Compilation& compilation, const Tasks& tasks, Printout& out) {
  if (!compilation.variants().empty()) return add_variants(compilation, out);
  out.add_line(coverage_text(tasks));
  if (const std::optional<Trade>& trade = compilation.trade()) add_budget(trade->budget, trade->error, out);
  view_of(compilation)->add_build(out);
}

ExitStatus build(const BuildCommand& command) {
  const SharedOptions& options = command.shared;
  check_destination(command.output, command.build);
  OutputGuard guard(options);
  guard.writes_library(command.output, options.compiler).writes("--depfile", command.build.depfile);
  if (!command.build.dump.empty()) guard.writes_series("--dump", command.build.dump, "plan", ".txt");
  guard.check();
  const Compiler compiler = open_compiler(options);
  Compilation& compilation = compiler.compilation();
  Printout out;
  try {
    const BuildResult built = compiler.build(command.output, command.build);
    const std::int64_t variants = std::ssize(compilation.variants());
    out.add_fields(build_summary(compilation, built, command.output));
    out.add_line(concat("Wrote ", command.output, " (", fixed(static_cast<double>(built.library_bytes) / 1e6, 1),
                        " MB)", built.header_path.empty() ? "" : " and ", built.header_path, " for ",
                        variants > 0 ? count_of(variants, "CPU") : compilation.testbed().target()->describe()));
    add_contents(compilation, built.tasks, out);
    out.print(options.json);
    return ExitStatus::kDone;
  } catch (const NotTuned& error) {
    std::cerr << "error: --require-tuned: " << worded(error.problem().cause) << "\nfix: run `tune " << options.model
              << "` with the same log, target, threads and shapes\n";
    if (options.json) print_json(build_summary(compilation, error));
    return ExitStatus::kCheckFailed;
  }
}

}  // namespace

void add_build_command(Command program) {
  const Command command = program.subcommand({
      .name = "build",
      .summary = "Build a library from the log, without measuring anything",
      .examples = {"tune build model.onnx -o model.so",
                   "tune build model.onnx -o model.so --db model.jsonl --target prod.json --require-tuned",
                   "tune build model.onnx -o model.so --target x86-64-all"},
  });
  auto& state = command.state<BuildCommand>();
  add_shared_options(command, state.shared, {Shared::kModel});
  command.option("-o,--output", "OUT.so", state.output, "The library, static if it ends in .a; OUT.h goes beside it")
      .required();
  command.option("--name", "NAME", state.build.name, "The prefix of the library's symbols");
  command.option("--depfile", "FILE", state.build.depfile, "Also list the model's files, as a rule for Make or Ninja");
  command.option("--dump", "DIR", state.build.dump,
                 "Also write the plan, the graph after each pass, and each kernel's loops, LLVM IR and assembly");
  command.flag("--require-tuned", state.build.require_tuned, "Fail unless the log has an exact record for every task");
  add_shared_options(command, state.shared, {Shared::kInputs, Shared::kDb, Shared::kTarget, Shared::kJson});
  command.on_run([&state] { return build(state); });
}

}  // namespace tilewright
