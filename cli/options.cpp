#include "cli/options.h"

#include <filesystem>
#include <limits>

#include "cli/output.h"
#include "compiler/testbed.h"
#include "frontend/tensors/shapes.h"
#include "support/budget.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Texts = std::vector<std::string>;

void add_accelerator_options(Command command, AcceleratorOptions& options) {
  command.option("--scales", "FILE", options.scales,
                 "Accelerators: where --calibrate saves the scales, or else to read them");
  command.option("--percentile", "X", options.percentile,
                 "Accelerators: the magnitude that calibration maps to 127 (default: 99.99; 100 is the largest)");
  command.flag("--requantise", options.requantise,
               "Accelerators: round weights again whose scales do not suit the hardware");
  command.option("--deny-op", "TYPES", options.denied_operators,
                 "Accelerators: keep operators on the CPU, as Resize,Pad; repeatable");
  command.option("--deny-node", "NAME", options.denied_nodes,
                 "Accelerators: keep a node on the CPU, or those like '/head/*'; repeatable");
  command.option("--allow-op", "TYPES", options.allowed_operators,
                 "Accelerators: offload only these operators; repeatable");
  command.option("--allow-node", "NAME", options.allowed_nodes, "Accelerators: offload only these nodes; repeatable");
  command.option("--host-speed", "X", options.host_speed,
                 "Accelerators: the CPU's operations in a cycle, to judge whether a region pays (default: 1)");
  command.before_run([&options] {
    options.denied_operators = words_in(options.denied_operators);
    options.allowed_operators = words_in(options.allowed_operators);
  });
}

void add_budget_options(Command command, CompilerOptions& options) {
  auto& given = command.state<BudgetOptions>();
  command.option("--max-error", "X", given.max_error,
                 "Allow narrower arithmetic while the error against the float32 build stays within X");
  command.option("--metric", "NAME", given.metric, "What X limits: rel-l2 (the default), cosine or top1");
  command.option("--metric-command", "COMMAND", given.metric_command,
                 "Or a score of your own: it gets a library's path and prints a number, whose fall X limits");
  command.option("--calibrate", "DIR", options.calibrate,
                 "Sample inputs (.npz files or test-data folders), for --max-error or an accelerator");
  command.before_run([&] { options.budget = given.budget(); });
}

void add_model_options(Command command, SharedOptions& shared, const std::string& model_help) {
  ModelOptions& options = shared.compiler.model;
  auto& [shapes, dims, opt_shapes, opt_dims] = command.state<std::array<Texts, 4>>();
  command.option("MODEL", "FILE", shared.model, model_help).required();
  command.option("--input-shapes", "SHAPES", shapes, "Fix input shapes, as \"x:1x3x224x224 m:[1,128]\"; repeatable");
  command.option("--dim", "NAME=N", dims, "Fix a named dimension everywhere; repeatable");
  command.option("--opt-shapes", "SHAPES", opt_shapes,
                 "Shapes to tune at, while the build stays dynamic; repeat it for several");
  command.option("--opt-dim", "NAME=N", opt_dims, "A size to tune at, by the dimension's name; repeatable");
  command.flag("--freeze-initializers", options.freeze_initializers,
               "Make constants of inputs that have a default, so that they can be folded and packed");
  command.flag("--no-graph-passes", options.no_graph_passes, "Neither simplify nor fuse, to track down a difference");
  command.flag("--exact", options.exact, "Plain sums only: no form that saves multiplications of floats");
  command.before_run([&] {
    options.input_shapes = parse_shapes(shapes);
    options.dims = parse_dims(dims);
    options.opt_dims = parse_dims(opt_dims, Term::kOptDims);
    for (const std::string& text : opt_shapes) options.opt_shapes.push_back(parse_shapes({text}, Term::kOptShapes));
  });
  add_budget_options(command, shared.compiler);
  add_accelerator_options(command, shared.compiler.accelerator);
}

}  // namespace

void add_shared_options(Command command, SharedOptions& options, std::initializer_list<Shared> which) {
  CompilerOptions& compiler = options.compiler;
  MachineOptions& machine = compiler.machine;
  compiler.on_note = note;
  for (const Shared group : which) {
    switch (group) {
      case Shared::kModel:
        add_model_options(command, options, "An .onnx file");
        break;
      case Shared::kModelOrLibrary:
        add_model_options(command, options, "A built library, or an .onnx file to build from the log");
        break;
      case Shared::kDb:
        command.option("--db", "FILE", compiler.log, "The tuning log");
        break;
      case Shared::kTarget:
        command.option("--target", "T", machine.target,
                       concat("host (the default), ", join(preset_names(), ", "),
                              ", or a file from `tune target`; for several CPUs, A,B,C or ", kAllX86));
        command.option(
            "--host", "T", machine.host,
            "Accelerators: the CPU beside it, as a preset or a file (default: this machine, or the worker's)");
        command.option("--threads", "N", machine.threads, "Threads that a kernel uses (default: the cores allowed)",
                       {.least = 1, .most = kMostThreads});
        break;
      case Shared::kWorkers:
        command.option("--worker", "COMMAND", machine.workers,
                       "A shell command that starts `tune worker`, such as 'ssh board tune worker'; repeatable");
        command.option("--workers", "N", machine.worker_copies, "Start this many of each --worker",
                       {.least = 1, .most = kMostWorkers});
        command.option("--worker-wait", "TIME", machine.worker_wait,
                       "How long to wait for a worker that is queued or gone (default: 10m)");
        command.option("--driver", "FILE", machine.driver,
                       "Accelerators: a shared library that drives a real one, in place of the emulator");
        break;
      case Shared::kInputs:
        command.option("--inputs", "IN", compiler.model.inputs,
                       "Real inputs: an .npz or .npy file, or a folder of input_K.pb");
        break;
      case Shared::kSeed:
        command.option("--seed", "N", compiler.seed, "The seed of everything random",
                       {.most = std::numeric_limits<std::int64_t>::max()});
        break;
      case Shared::kJson:
        command.flag("--json", options.json, "Print one JSON object on standard output");
        break;
    }
  }
}

void add_cost_model_option(Command command, std::string& choice) {
  command.option("--cost-model", "FILE", choice,
                 "One from `tune cost-model train` in place of the shipped one, or 'none'");
}

void note_missing_log(const SharedOptions& options) {
  const std::string& log = options.compiler.log;
  if (log != kDefaultLog && !std::filesystem::exists(log))
    note(concat("the log '", log, "' does not exist, so nothing is tuned"));
}

Compiler open_compiler(const SharedOptions& options) {
  note_missing_log(options);
  return Compiler(options.model, options.compiler);
}

}  // namespace tilewright
