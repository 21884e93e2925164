#include "compiler/model.h"

#include <algorithm>

#include "codegen/codegen.h"
#include "compiler/accelerated.h"
#include "compiler/bound_sizes.h"
#include "compiler/integer_values.h"
#include "compiler/library.h"
#include "link/kernel_set.h"
#include "target/targets.h"

namespace tilewright {
namespace {

// A kernel tuned for no elements would serve no other size well.
SizeValues without_zeros(SizeValues sizes) {
  for (auto& [name, value] : sizes) value = std::max<std::int64_t>(value, 1);
  return sizes;
}

// Runs an untuned build on the given inputs. Sizes in branches that it does not take are left out.
SizeValues observe_sizes(const Model& model) {
  SizeValues sizes = Library::build(model, {}, host_target(host_cpu_name())).profile(model.given_inputs).sizes;
  std::erase_if(sizes, [](const auto& size) { return size.second == 0; });
  return sizes;
}

// Where generated lengths have to fit the other inputs, so do the sizes that are bound from them. A guess would not.
void add_sizes_from_lengths(const Graph& graph, SizeValues& sizes) {
  std::vector<Port> ports = input_ports(graph);
  std::erase_if(ports, [](const Port& port) { return is_float(port.type.element); });
  if (std::ranges::none_of(ports, [](const Port& port) { return port.type.shape.size() <= 1; })) return;
  NamedArrays inputs = generate_inputs(ports, sizes);
  if (choose_valid_lengths(graph, inputs, sizes)) sizes = integer_values(graph, inputs, sizes).sizes;
}

Model load_for_cpu(const std::string& path, const ModelOptions& options) {
  Model model{.path = path, .graph = optimise(import_model(path, options.import), options.passes)};
  model.hash = model_hash(path);
  NamedShapes given_shapes;
  if (!options.inputs.empty()) {
    model.given_inputs = match_names(read_tensors(options.inputs), model.graph.input_names);
    for (const auto& [name, array] : model.given_inputs) given_shapes[name] = array.dims();
  }
  for (const NamedShapes& shapes : options.opt_shapes.empty() ? std::vector{given_shapes} : options.opt_shapes) {
    SizeValues sizes = without_zeros(typical_sizes(model.graph, shapes, &model.notes));
    if (!std::ranges::contains(model.typical, sizes)) model.typical.push_back(std::move(sizes));
  }

  const std::vector<SizeValues> of_inputs = model.typical;
  bool has_guesses = false;
  for (SizeValues& sizes : model.typical) {
    if (model.given_inputs.empty()) add_sizes_from_lengths(model.graph, sizes);
    has_guesses |= complete_sizes(model.graph, sizes);
  }
  if (!has_guesses) return model;
  if (model.given_inputs.empty()) {
    model.notes.emplace_back("some sizes depend on the data and are guessed; give real inputs with --inputs");
    return model;
  }
  // Only at the inputs' own shapes is an observed size better than one that is worked out.
  const SizeValues observed = observe_sizes(model);
  const SizeValues observed_at = without_zeros(typical_sizes(model.graph, given_shapes));
  for (std::size_t set = 0; set < of_inputs.size(); ++set) {
    if (of_inputs[set] != observed_at) continue;
    model.typical[set] = of_inputs[set];
    model.typical[set].insert_range(observed);
    complete_sizes(model.graph, model.typical[set]);
  }
  return model;
}

}  // namespace

Model load_model(const std::string& path, const ModelOptions& options) {
  Model model = load_for_cpu(path, options);
  return options.accelerator ? accelerated(std::move(model), options) : model;
}

NamedArrays sample_inputs(const Model& model, std::uint64_t seed, std::size_t set) {
  if (!model.given_inputs.empty()) return model.given_inputs;
  NamedArrays inputs = generate_inputs(input_ports(model.graph), model.typical.at(set), seed);
  choose_valid_lengths(model.graph, inputs, model.typical.at(set));
  return inputs;
}

std::vector<WorkloadUse> list_workloads(const Model& model, LayoutPolicy policy, const Target& target) {
  if (model.offload) return list_layers(*model.offload);
  return list_workloads(model.graph, assign_layouts(model.graph, policy, target.vector_bytes), model.typical);
}

}  // namespace tilewright
