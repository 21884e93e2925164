#include "integrations/onnxruntime/provider.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <span>

#include "compiler/compilation.h"
#include "integrations/onnxruntime/partitions.h"
#include "integrations/onnxruntime/precompiled.h"
#include "integrations/onnxruntime/submodel.h"
#include "support/format.h"

namespace tilewright::provider {
namespace {

void fuse(const Nodes& nodes, OrtEpGraphSupportInfo* claims) {
  const std::vector<const OrtNode*> handles(nodes.begin(), nodes.end());
  // A library has its own weights, so ONNX Runtime may free its copy.
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  Ort::ThrowOnError(
      Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, handles.data(), handles.size(), &options));
}

bool tunes(const Options& options) { return options.tuning.trials || options.tuning.time_budget; }

}  // namespace

Provider::Provider(Options options, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION}, options_(std::move(options)), logger_(logger) {
  options_.compiler.on_note = log_as(ORT_LOGGING_LEVEL_INFO);
  options_.cache.on_warning = options_.tuning.observer.on_warning = log_as(ORT_LOGGING_LEVEL_WARNING);
  if (const std::string& log = options_.compiler.log; !log.empty() && !tunes(options_) && !std::filesystem::exists(log))
    throw InputError({Term::kLog, concat("there is no log '", printable(log), "'"), "name one, or leave it out"});

  GetName = [](const OrtEp*) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
               OrtNodeComputeInfo** kernels_out, OrtNode** saved_out) noexcept {
    return guarded([&] {
      // ONNX Runtime frees nothing after a failure.
      std::vector<std::unique_ptr<Kernel>> kernels(count);
      std::vector<Ort::Node> saved(count);
      for (std::size_t i = 0; i < count; ++i)
        kernels[i] =
            static_cast<Provider*>(self)->compile(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]), saved[i]);
      for (std::size_t i = 0; i < count; ++i) {
        kernels_out[i] = kernels[i].release();
        if (saved[i] != nullptr) saved_out[i] = saved[i].release();
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
}

void Provider::claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* claims) {
  // A body is offered before the If or the Loop that holds it, which could then no longer be taken whole.
  if (graph.GetParentNode() != nullptr) return;
  const Nodes nodes = graph.GetNodes();
  const ModelOptions& model = options_.compiler.model;
  const bool has_precompiled = std::ranges::any_of(nodes, is_precompiled);
  for (const Ort::ConstNode& node : nodes) {
    if (is_precompiled(node) && node.GetEpName().empty()) fuse({node}, claims);
  }
  // What a precompiled model has left to ONNX Runtime stays there, so that loading it compiles nothing.
  if (has_precompiled) return;

  original_ = original_file_of(graph, model);
  bad_option_ = original_ ? std::nullopt : find_unknown_name(graph, model);
  const std::vector<Nodes> partitions =
      original_ ? std::vector(1, nodes) : partition(graph, model, options_.compiler.on_note);
  claimed_nodes_ = 0;
  for (const Nodes& nodes_to_fuse : partitions) {
    fuse(nodes_to_fuse, claims);
    claimed_nodes_ += nodes_to_fuse.size();
  }
  is_whole_ = partitions.size() == 1 && claimed_nodes_ == nodes.size();
  if (partitions.empty()) return;
  options_.compiler.on_note(original_
                                ? concat("compiling the whole of '", printable(original_->path), "'")
                                : concat("compiling ", claimed_nodes_, " of ", count_of(std::ssize(nodes), "node"),
                                         " in ", count_of(std::ssize(partitions), "partition")));
  if (options_.compiler.budget && !is_whole_) {
    log_as(ORT_LOGGING_LEVEL_WARNING)(
        say(Term::kMaxError,
            " is judged on the model's outputs, and ONNX Runtime runs some of its nodes, so no layer is narrowed"));
  }
}

std::unique_ptr<Kernel> Provider::compile(const Ort::ConstGraph& graph, const Ort::ConstNode& fused,
                                          Ort::Node& saved) const {
  if (bad_option_) throw InputError(*bad_option_);
  std::unique_ptr<Kernel> kernel;
  const auto load = [&](const File& library, const std::string& path) {
    if (options_.saves) saved = save_precompiled(library, fused, graph, options_.precompiled);
    kernel = std::make_unique<Kernel>(library, path, fused, options_.compiler.machine.threads.value_or(0));
  };
  const Nodes nodes = graph.GetNodes();
  if (is_precompiled(nodes.front())) {
    const auto [library, path] = open_precompiled(graph, options_.precompiled.model_path);
    load(library, path);
    return kernel;
  }
  Compiler compiler = compiler_for(graph, fused);
  if (tunes(options_)) tune(compiler, static_cast<double>(nodes.size()) / static_cast<double>(claimed_nodes_));
  compiler.with_cached_build([&](const std::string& path) { load(File::open(path), path); }, options_.cache);
  return kernel;
}

Compiler Provider::compiler_for(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) const {
  CompilerOptions options = options_.compiler;
  if (original_) {
    options.model = original_->options;
    return Compiler(original_->path, options);
  }
  if (!is_whole_) {
    // Samples are inputs of the whole model.
    options.budget.reset();
    options.calibrate.clear();
    options.model.inputs.clear();
  }
  Submodel model = submodel_of(graph, graph.GetNodes(), fused.GetOutputs(), options.model);
  options.model = std::move(model.options);
  return Compiler(std::make_unique<Compilation>(std::move(model.source), std::move(options)));
}

void Provider::tune(Compiler& compiler, double share) const {
  TuneOptions part = options_.tuning;
  if (part.trials) part.trials = std::ceil(static_cast<double>(*part.trials) * share);
  if (part.time_budget) *part.time_budget *= share;
  compiler.tune(part);
}

Notes Provider::log_as(OrtLoggingLevel level) const {
  return [logger = logger_, level](const Message& message) {
    logger.LogMessage(level, "tilewright", 0, "", message.text(option_wording).c_str());
  };
}

}  // namespace tilewright::provider
