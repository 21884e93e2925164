#include "cli/options.h"

#include <limits>

#include "builder/library.h"
#include "builder/model.h"
#include "cli/output.h"
#include "codegen/codegen.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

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
  Target target = find_target(options.target.empty() ? "host" : options.target, host_cpu_name());
  if (options.threads) target.threads = static_cast<int>(*options.threads);
  return target;
}

void require_runnable(const Target& target) {
  const std::vector<std::string> missing = features_missing_on_host(target);
  if (missing.empty()) return;
  throw InputError({"--target",
                    concat("code for ", target.cpu, " cannot run here: this CPU lacks ", join(missing, ", ")),
                    "run this command on such a machine; `tune build` works on any"});
}

ModelOptions model_options(const SharedOptions& options) {
  ModelOptions result{.import = {.input_shapes = parse_shapes(options.input_shapes),
                                 .dims = parse_dims(options.dims),
                                 .freeze_initializers = options.freeze_initializers,
                                 .sample_inputs = options.inputs.empty() ? options.test_inputs : options.inputs},
                      .inputs = options.inputs,
                      .passes = {.simplify_and_fuse = !options.no_graph_passes}};
  for (const std::string& text : options.opt_shapes) result.opt_shapes.push_back(parse_shapes({text}, "--opt-shapes"));
  return result;
}

Model chosen_model(const SharedOptions& options) {
  if (is_library_file(options.model)) {
    throw InputError({options.model, "this is a built library, and the command needs a model", "give the .onnx file"});
  }
  Model model = load_model(options.model, model_options(options));
  for (const std::string& line : model.notes) note(line);
  return model;
}

}  // namespace tilewright
