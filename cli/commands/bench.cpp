#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output_guard.h"
#include "cli/view.h"

namespace tilewright {
namespace {

struct BenchCommand {
  SharedOptions shared;
  BenchOptions bench;
};

ExitStatus bench(const BenchCommand& command) {
  OutputGuard(command.shared).writes("--trace", command.bench.trace).check();
  const Compiler compiler = open_compiler(command.shared);
  Printout out;
  view_of(compiler.compilation())->add_bench(command.bench, out);
  out.print(command.shared.json);
  return ExitStatus::kDone;
}

}  // namespace

void add_bench_command(Command program) {
  const Command command = program.subcommand({
      .name = "bench",
      .summary = "Measure latency and the time of each kernel, or count an accelerator's cycles",
      .examples = {"tune bench model.so", "tune bench model.onnx --threads 1 --profile",
                   "tune bench decoder.so --prompt 1000 --generate 100"},
  });
  auto& state = command.state<BenchCommand>();
  add_shared_options(command, state.shared, {Shared::kModelOrLibrary});
  command.flag("--profile", state.bench.profile,
               "List each kernel's time and its share of its arithmetic's or memory's peak");
  command.option("--trace", "FILE", state.bench.trace, "Accelerators: write a Chrome trace");
  command.option("--duration", "TIME", state.bench.duration, "How long to measure");
  command.option("--runs", "N", state.bench.runs, "Measure this many runs instead", {.least = 1, .most = kMostRuns});
  command.option("--prompt", "N", state.bench.prompt, "Decoders: time a prompt of this many tokens (default: 128)",
                 {.least = 1, .most = kMostRuns});
  command.option("--generate", "M", state.bench.generate,
                 "Decoders: then time this many more, one by one (default: 128)", {.least = 1, .most = kMostRuns});
  add_shared_options(command, state.shared,
                     {Shared::kInputs, Shared::kSeed, Shared::kDb, Shared::kTarget, Shared::kWorkers, Shared::kJson});
  command.on_run([&state] { return bench(state); });
}

}  // namespace tilewright
