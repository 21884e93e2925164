#include "compiler/model.h"

#include <algorithm>
#include <ranges>

#include "codegen/codegen.h"
#include "compiler/bound_sizes.h"
#include "compiler/cpu/compile.h"
#include "compiler/dead_ends.h"
#include "compiler/decoder.h"
#include "compiler/integer_values.h"
#include "compiler/verify/rounding.h"
#include "graph/passes/caches.h"
#include "support/error.h"
#include "target/cpu.h"

namespace tilewright {
namespace {

// A kernel tuned for no elements would serve no other size well.
SizeValues without_zeros(SizeValues sizes) {
  for (auto& [name, value] : sizes) value = std::max<std::int64_t>(value, 1);
  return sizes;
}

// A first prompt does have no past, and some exports accept a prompt only then.
void keep_empty_caches(const Graph& graph, const SizeValues& wanted, SizeValues& sizes) {
  for (const Cache& cache : graph.caches) {
    const Expr& length = graph[graph.main.parameters[cache.input]].type.shape[cache.axis];
    if (cache.appends && wanted.contains(length->name)) sizes[length->name] = wanted.at(length->name);
  }
}

// Runs an untuned build on the given inputs. Sizes in branches that it does not take are left out.
SizeValues observe_sizes(const Model& model) {
  SizeValues sizes =
      build_untuned(model.graph, model.typical, host_target(host_cpu_name())).profile(model.given_inputs).sizes;
  std::erase_if(sizes, [](const auto& size) { return size.second == 0; });
  return sizes;
}

void note_decoder_sizes(const SizeValues& sizes, const Notes& on_note) {
  on_note(say("this decoder gets kernels for ", sizes_text({std::from_range, std::views::keys(sizes)}, sizes),
              "; choose other sizes with ", Term::kOptDims));
}

// Returns whether the inputs now hold lengths. A decoder's have to fill its caches, or its attention would be idle.
bool choose_lengths(const Graph& graph, NamedArrays& inputs, const SizeValues& sizes) {
  if (!graph.is_decoder) return choose_valid_lengths(graph, inputs, sizes);
  const auto accepts = [&](const NamedArrays& tried) { return integer_values(graph, tried, sizes).is_valid; };
  return Decoder::choose_lengths(Decoder::of(graph).step_at(sizes, {}), inputs, accepts) ||
         choose_valid_lengths(graph, inputs, sizes);
}

// Where generated lengths have to fit the other inputs, so do the sizes that are bound from them. A guess would not.
void add_sizes_from_lengths(const Graph& graph, SizeValues& sizes) {
  std::vector<Port> ports = input_ports(graph);
  std::erase_if(ports, [](const Port& port) { return is_float(port.type.element); });
  if (std::ranges::none_of(ports, [](const Port& port) { return port.type.shape.size() <= 1; })) return;
  NamedArrays inputs = generate_inputs(ports, sizes);
  if (choose_lengths(graph, inputs, sizes)) sizes = integer_values(graph, inputs, sizes).sizes;
}

}  // namespace

ImportOptions import_options(const ModelOptions& options) {
  const auto refuse_negative = [](Term option, const Dims& sizes) {
    if (std::ranges::any_of(sizes, [](std::int64_t size) { return size < 0; }))
      throw InputError({option, "a size is negative", "leave a dimension out to keep it open"});
  };
  for (const auto& [name, shape] : options.input_shapes) refuse_negative(Term::kInputShapes, shape);
  for (const auto& [name, size] : options.dims) refuse_negative(Term::kDims, {size});
  for (const auto& [name, size] : options.opt_dims) refuse_negative(Term::kOptDims, {size});
  for (const NamedShapes& shapes : options.opt_shapes) {
    for (const auto& [name, shape] : shapes) refuse_negative(Term::kOptShapes, shape);
  }
  return {.input_shapes = options.input_shapes,
          .dims = options.dims,
          .freeze_initializers = options.freeze_initializers,
          .sample_inputs = options.inputs};
}

Model load_model(const ModelSource& source, const ModelOptions& options, const Notes& on_note,
                 const std::string& samples, bool packs_weights) {
  Model model{source,
              import_options(options),
              {.simplify_and_fuse = !options.no_graph_passes, .exact = options.exact, .packs_weights = packs_weights}};
  if (options.inputs.empty()) model.import.sample_inputs = samples;
  model.graph = import_model(source, model.import);
  if (const SizeValues implied = sizes_implied_for_caches(model.graph); !implied.empty()) {
    for (const auto& [symbol, value] : implied) model.import.dims.emplace(declared_name(symbol), value);
    model.graph = import_model(source, model.import);
  }
  if (on_note) report_dead_ends(model.graph, on_note);
  mark_rounding(model.graph);
  model.graph = optimise(std::move(model.graph), model.passes);
  model.hash = model_hash(source);
  NamedShapes given_shapes;
  if (!options.inputs.empty()) {
    model.given_inputs = read_inputs(options.inputs, model.graph);
    for (const auto& [name, array] : model.given_inputs) given_shapes[name] = array.dims();
  }
  for (const NamedShapes& shapes : options.opt_shapes.empty() ? std::vector{given_shapes} : options.opt_shapes) {
    const SizeValues given = given_sizes(input_ports(model.graph), shapes, options.opt_dims);
    for (const SizeValues& known : model.graph.is_decoder ? decoder_sizes(model.graph, given) : std::vector{given}) {
      SizeValues sizes = without_zeros(typical_sizes(model.graph, known, model.graph.is_decoder ? nullptr : on_note));
      keep_empty_caches(model.graph, known, sizes);
      if (std::ranges::contains(model.typical, sizes)) continue;
      if (model.graph.is_decoder && on_note && sizes.size() > given.size()) note_decoder_sizes(sizes, on_note);
      model.typical.push_back(std::move(sizes));
    }
  }

  const std::vector<SizeValues> of_inputs = model.typical;
  bool has_guesses = false;
  for (SizeValues& sizes : model.typical) {
    if (model.given_inputs.empty()) add_sizes_from_lengths(model.graph, sizes);
    has_guesses |= complete_sizes(model.graph, sizes);
  }
  if (!has_guesses) return model;
  if (model.given_inputs.empty()) {
    if (on_note) on_note(say("some sizes depend on the data and are guessed; give real inputs with ", Term::kInputs));
    return model;
  }
  // Only at the inputs' own shapes is an observed size better than one that is worked out.
  const SizeValues observed = observe_sizes(model);
  const SizeValues observed_at =
      without_zeros(typical_sizes(model.graph, given_sizes(input_ports(model.graph), given_shapes)));
  for (std::size_t set = 0; set < of_inputs.size(); ++set) {
    if (of_inputs[set] != observed_at) continue;
    model.typical[set] = of_inputs[set];
    model.typical[set].insert_range(observed);
    complete_sizes(model.graph, model.typical[set]);
  }
  return model;
}

Model narrowed(Model model, Trade trade) {
  model.graph = narrowed(std::move(model.graph), trade.arithmetics());
  model.trade = std::move(trade);
  return model;
}

NamedArrays sample_inputs(const Model& model, std::uint64_t seed, std::size_t set) {
  if (!model.given_inputs.empty()) return model.given_inputs;
  NamedArrays inputs = generate_inputs(input_ports(model.graph), model.typical.at(set), seed);
  choose_lengths(model.graph, inputs, model.typical.at(set));
  return with_valid_sequences(std::move(inputs), containers_in(model.graph.metadata));
}

}  // namespace tilewright
