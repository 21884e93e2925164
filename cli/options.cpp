#include "cli/options.h"

#include <limits>
#include <ranges>

#include "cli/output.h"
#include "cli/workers.h"
#include "codegen/codegen.h"
#include "compiler/accelerated.h"
#include "compiler/library.h"
#include "compiler/model.h"
#include "support/error.h"
#include "support/text.h"
#include "target/accelerators.h"
#include "target/targets.h"

namespace tilewright {
namespace {

void add_accelerator_options(Command command, SharedOptions& options) {
  command.option("--calibrate", "DIR", options.calibrate,
                 "Accelerators: sample inputs (.npz files or test-data folders) for quantising a float model");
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
}

std::vector<std::string> words_in(const std::vector<std::string>& lists) {
  std::vector<std::string> words;
  for (std::string list : lists) {
    std::ranges::replace(list, ',', ' ');
    for (const auto word : std::views::split(list, ' ')) {
      if (!word.empty()) words.emplace_back(std::string_view(word));
    }
  }
  return words;
}

void add_model_options(Command command, SharedOptions& options, const std::string& model_help) {
  command.option("MODEL", "FILE", options.model, model_help).required();
  command.option("--input-shapes", "SHAPES", options.input_shapes,
                 "Fix input shapes, as \"x:1x3x224x224 m:[1,128]\"; repeatable");
  command.option("--dim", "NAME=N", options.dims, "Fix a named dimension everywhere; repeatable");
  command.option("--opt-shapes", "SHAPES", options.opt_shapes,
                 "Shapes to tune at, while the build stays dynamic; repeat it for several");
  command.flag("--freeze-initializers", options.freeze_initializers,
               "Make constants of inputs that have a default, so that they can be folded and packed");
  command.flag("--no-graph-passes", options.no_graph_passes, "Neither simplify nor fuse, to track down a difference");
  command.flag("--exact", options.exact, "Plain sums only: no form that saves multiplications of floats");
  add_accelerator_options(command, options);
}

}  // namespace

void add_shared_options(Command command, SharedOptions& options, std::initializer_list<Shared> which) {
  for (const Shared group : which) {
    switch (group) {
      case Shared::kModel:
        add_model_options(command, options, "An .onnx file");
        break;
      case Shared::kModelOrLibrary:
        add_model_options(command, options, "A built library, or an .onnx file to build from the log");
        break;
      case Shared::kDb:
        command.option("--db", "FILE", options.db, "The tuning log");
        break;
      case Shared::kTarget:
        command.option("--target", "T", options.target,
                       concat("host (the default), ", join(preset_names(), ", "), ", or a file from `tune target`"));
        command.option("--threads", "N", options.threads, "Threads that a kernel uses (default: the cores allowed)",
                       {.least = 1, .most = kMostThreads});
        break;
      case Shared::kWorkers:
        command.option("--worker", "COMMAND", options.worker_commands,
                       "A shell command that starts `tune worker`, such as 'ssh board tune worker'; repeatable");
        command.option("--workers", "N", options.worker_copies, "Start this many of each --worker",
                       {.least = 1, .most = kMostWorkers});
        command.option("--worker-wait", "TIME", options.worker_wait,
                       "How long to wait for a worker that is queued or gone (default: 10m)");
        break;
      case Shared::kInputs:
        command.option("--inputs", "IN", options.inputs,
                       "Real inputs: an .npz or .npy file, or a folder of input_K.pb");
        break;
      case Shared::kSeed:
        command.option("--seed", "N", options.seed, "The seed of everything random",
                       {.most = std::numeric_limits<std::int64_t>::max()});
        break;
      case Shared::kJson:
        command.flag("--json", options.json, "Print one JSON object on standard output");
        break;
    }
  }
}

Target chosen_target(const SharedOptions& options) {
  const Machine host = options.workers ? options.workers->hello().machine : this_machine(host_cpu_name());
  Target target = find_target(options.target.empty() ? "host" : options.target, host);
  if (options.threads && !target.is_accelerator()) target.threads = static_cast<int>(*options.threads);
  return target;
}

void require_runnable(const Target& target, const SharedOptions& options) {
  const std::vector<std::string> missing = features_missing_on_host(target);
  if (missing.empty() || options.workers) return;
  throw InputError({"--target",
                    concat("code for ", target.cpu, " cannot run here: this CPU lacks ", join(missing, ", ")),
                    "name such a machine with --worker; `tune build` works on any"});
}

ModelOptions model_options(const SharedOptions& options) {
  ModelOptions result{.import = {.input_shapes = parse_shapes(options.input_shapes),
                                 .dims = parse_dims(options.dims),
                                 .freeze_initializers = options.freeze_initializers,
                                 .sample_inputs = options.inputs.empty() ? options.test_inputs : options.inputs},
                      .inputs = options.inputs,
                      .passes = {.simplify_and_fuse = !options.no_graph_passes, .exact = options.exact}};
  for (const std::string& text : options.opt_shapes)
    result.opt_shapes.push_back(parse_shapes({text}, Term::kOptShapes));
  return result;
}

std::shared_ptr<AcceleratorOptions> accelerator_options(const SharedOptions& options) {
  const Target target = chosen_target(options);
  if (!target.is_accelerator()) return nullptr;
  AcceleratorOptions result{.offload = {.hardware = hardware_of(target),
                                        .denied = {words_in(options.denied_operators), options.denied_nodes},
                                        .allowed = {words_in(options.allowed_operators), options.allowed_nodes},
                                        .requantise = options.requantise},
                            .calibrate = options.calibrate,
                            .scales = options.scales,
                            .host = host_target(host_cpu_name())};
  result.host.threads = static_cast<int>(options.threads.value_or(result.host.threads));
  result.percentile = options.percentile.value_or(result.percentile);
  result.offload.host_speed = options.host_speed.value_or(result.offload.host_speed);
  if (!(result.percentile >= 50 && result.percentile <= 100))
    throw InputError({"--percentile", concat(result.percentile, " is not from 50 to 100"), "try 99.99"});
  if (!(result.offload.host_speed >= 1e-6))
    throw InputError({"--host-speed", "it must be at least 0.000001", "try 0.1"});
  return std::make_shared<AcceleratorOptions>(std::move(result));
}

Model chosen_model(const SharedOptions& options, Purpose purpose) {
  if (is_library_file(options.model)) {
    throw InputError({options.model, "this is a built library, and the command needs a model", "give the .onnx file"});
  }
  ModelOptions given = model_options(options);
  if (const std::shared_ptr<AcceleratorOptions> accelerator = accelerator_options(options)) {
    accelerator->offload.packs_constants = purpose == Purpose::kRunning;
    given.accelerator = accelerator;
  } else if (!(options.calibrate + options.scales).empty() || !options.denied_operators.empty() ||
             !options.denied_nodes.empty() || !options.allowed_operators.empty() || !options.allowed_nodes.empty()) {
    note("the target is a CPU, so the options for accelerators have no effect");
  }
  Model model = load_model(options.model, given);
  for (const std::string& line : model.notes) note(line);
  return model;
}

}  // namespace tilewright
