#include "compiler/inputs.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <ranges>
#include <set>

#include "runtime/core/routine.h"
#include "support/error.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright {
namespace {

SizeValues sizes_implied(const std::vector<Port>& ports, const NamedShapes& shapes) {
  SizeValues sizes;
  for (const auto& [name, dims] : shapes) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) {
      std::vector<std::string> names;
      for (const Port& known : ports) names.push_back(concat("'", known.name, "'"));
      throw InputError({.cause = concat("the model has no input '", name, "'; it has ", join(names, ", "))});
    }
    const Shape& shape = port->type.shape;
    const auto refuse = [&](std::string_view detail) {
      throw InputError({concat("input '", name, "'"), concat("the shape given is [", join(dims, ","),
                                                             "], but the model expects ", port->type, detail)});
    };
    if (dims.size() != shape.size()) refuse("");
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (shape[axis].op() != Op::kSize) {
        if (!shape[axis].is(dims[axis])) refuse("");
      } else if (const auto [size, value] = *sizes.emplace(shape[axis]->name, dims[axis]).first; value != dims[axis]) {
        refuse(concat(", and ", size, " is ", value, " elsewhere"));
      }
    }
  }
  return sizes;
}

// From the dimension's name if that tells, and else from its place in the shape.
std::int64_t guess_extent(const Port& port, std::size_t axis) {
  constexpr std::int64_t kSequence = 128;
  constexpr std::int64_t kImageSide = 224;
  const Shape& shape = port.type.shape;
  std::string name = shape[axis]->name == concat(port.name, "[", axis, "]") ? "" : shape[axis]->name;
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto mentions = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return name.contains(word); });
  };
  if (mentions({"batch"})) return 1;
  if (mentions({"seq", "length", "token"})) return kSequence;
  if (mentions({"channel"})) return 3;
  if (shape.size() > 4) return axis == 0 ? 1 : 16;
  if (mentions({"height", "width"})) return kImageSide;
  if (axis == 0 && shape.size() > 1) return 1;
  if (shape.size() < 4) return kSequence;
  return axis == 1 && !shape[3].is(3) && !shape[3].is(1) ? 3 : kImageSide;
}

// Returns the names of the sizes that it had to guess.
std::vector<std::string> guess_missing(const std::vector<Port>& ports, SizeValues& sizes) {
  std::vector<std::string> guessed;
  for (const Port& port : ports) {
    for (std::size_t axis = 0; axis < port.type.shape.size(); ++axis) {
      const Expr& extent = port.type.shape[axis];
      if (extent.op() != Op::kSize || sizes.contains(extent->name)) continue;
      // Dimensions of one name are typically equal.
      const auto namesake = std::ranges::find(sizes, declared_name(extent->name),
                                              [](const auto& size) { return declared_name(size.first); });
      if (namesake == sizes.end() || std::ranges::contains(guessed, namesake->first)) guessed.push_back(extent->name);
      sizes[extent->name] = namesake != sizes.end() ? namesake->second : guess_extent(port, axis);
    }
  }
  return guessed;
}

void note_guesses(const std::vector<std::string>& guessed, const SizeValues& sizes, const Notes& on_note) {
  if (guessed.empty() || !on_note) return;
  on_note(say("taking ", sizes_text(guessed, sizes), " as typical; choose other sizes with ", Term::kOptShapes));
}

// Looks for the nearest value of one size at which every condition on it holds.
bool nudge(const Expr& symbol, const Exprs& conditions, SizeValues& sizes) {
  constexpr std::int64_t kFarthest = 1024;
  std::int64_t& size = sizes.at(symbol->name);
  const std::int64_t start = size;
  const auto is_met = [&](const Expr& condition) {
    return !depends_on(condition, symbol) || evaluate_size(condition, sizes) != 0;
  };
  for (std::int64_t distance = 1; distance <= kFarthest; ++distance) {
    for (const std::int64_t candidate : {start + distance, start - distance}) {
      size = candidate;
      if (size > 0 && std::ranges::all_of(conditions, is_met)) return true;
    }
  }
  size = start;
  return false;
}

// Exporters give each input's dimensions their own names, such as a mask's that has to be one longer than a cache's.
void meet_requirements(const Graph& graph, const std::vector<std::string>& guessed, SizeValues& sizes) {
  Exprs conditions;
  for (const Step& step : graph.main.steps) {
    const auto* require = std::get_if<Require>(&step.action);
    if (require == nullptr) continue;
    const Exprs symbols = collect(require->condition, Op::kSize);
    if (!std::ranges::all_of(symbols, [&](const Expr& symbol) { return sizes.contains(symbol->name); })) continue;
    conditions.insert(conditions.begin(), require->condition);
    if (evaluate_size(require->condition, sizes) != 0) continue;
    // Those of later inputs first.
    const bool is_met = std::any_of(guessed.rbegin(), guessed.rend(), [&](const std::string& name) {
      return std::ranges::contains(symbols, size_symbol(name)) && nudge(size_symbol(name), conditions, sizes);
    });
    if (!is_met) return;
  }
}

}  // namespace

std::vector<Port> input_ports(const Graph& graph) {
  std::vector<Port> ports;
  for (std::size_t k = 0; k < graph.input_names.size(); ++k) {
    const std::string& name = graph.input_names[k];
    ports.push_back({name, graph[graph.main.parameters[k]].type, graph.input_defaults.contains(name)});
  }
  return ports;
}

SizeValues given_sizes(const std::vector<Port>& ports, const NamedShapes& shapes, const SizeValues& dims) {
  std::set<std::string> symbols;
  for (const Port& port : ports) {
    for (const Expr& size : collect(port.type.shape, Op::kSize)) symbols.insert(size->name);
  }
  const std::set<std::string> open(std::from_range, symbols | std::views::transform(declared_name));
  SizeValues sizes = sizes_implied(ports, shapes);
  for (const auto& [name, value] : dims) {
    if (!open.contains(name)) {
      throw InputError({Term::kOptDims, concat("no input has an open dimension named '", name, "'"),
                        open.empty() ? "leave the option out" : concat("use one of: ", join(open, ", "))});
    }
    for (const std::string& symbol : symbols) {
      if (declared_name(symbol) == name) sizes.emplace(symbol, value);
    }
  }
  return sizes;
}

SizeValues typical_sizes(const std::vector<Port>& ports, SizeValues sizes, const Notes& on_note) {
  note_guesses(guess_missing(ports, sizes), sizes, on_note);
  return sizes;
}

SizeValues typical_sizes(const Graph& graph, SizeValues sizes, const Notes& on_note) {
  const std::vector<Port> ports = input_ports(graph);
  for (const auto& [name, value] : graph.input_defaults) sizes.merge(sizes_implied(ports, {{name, value.dims()}}));
  const std::vector<std::string> guessed = guess_missing(ports, sizes);
  if (!guessed.empty()) meet_requirements(graph, guessed, sizes);
  note_guesses(guessed, sizes, on_note);
  return sizes;
}

NamedArrays generate_inputs(const std::vector<Port>& ports, const SizeValues& sizes, std::uint64_t seed) {
  Rng rng(seed);
  NamedArrays inputs;
  for (const auto& [name, type, has_default] : ports) {
    if (has_default) continue;
    const Dims dims = evaluate_sizes(type.shape, sizes);
    checked_bytes(type.element, dims);
    const Array array(type.element, dims);
    for (std::int64_t position = 0, count = array.size(); position < count; ++position) {
      if (type.element == DType::kString) {
        array.elements<std::string>()[position] = concat("word", rng.below(100));
      } else if (is_float(type.element)) {
        // A lone number is more likely a scale or a threshold than data.
        array.set_real(position, count == 1 ? 1 : 2 * rng.uniform() - 1);
      } else {
        array.set_integer(position, 1);
      }
    }
    inputs.push_back({name, array});
  }
  return inputs;
}

NamedArrays regenerated(NamedArrays earlier, const std::vector<Port>& ports, const SizeValues& sizes) {
  if (earlier.empty()) return generate_inputs(ports, sizes);
  for (auto& [name, array] : earlier) {
    const Port& port = *std::ranges::find(ports, name, &Port::name);
    if (array.dims() != evaluate_sizes(port.type.shape, sizes)) array = generate_inputs({port}, sizes).front().array;
  }
  return earlier;
}

NamedArrays with_valid_sequences(NamedArrays inputs, const ContainerPorts& containers) {
  constexpr std::int64_t kItems = 2;
  constexpr std::int64_t kOpenExtent = 16;
  for (const ContainerPort& port : containers) {
    if (port.role != TensorRole::kInput || port.kind != ContainerKind::kSequence || port.is_optional) continue;
    Dims dims = port.shape.value_or(Dims{-1});
    std::ranges::replace(dims, -1, kOpenExtent);
    std::vector<Array> items;
    for (const NamedArray& item :
         generate_inputs(std::vector(kItems, Port{.type = {port.element, {dims.begin(), dims.end()}}}), {}))
      items.push_back(item.array);
    for (const NamedArray& part : parts_of(port, items))
      *std::ranges::find(inputs, part.name, &NamedArray::name) = part;
  }
  return inputs;
}

std::string sizes_text(const std::vector<std::string>& symbols, const SizeValues& sizes) {
  std::vector<std::string> parts;
  for (const std::string& symbol : symbols) {
    std::string part = concat(declared_name(symbol), "=", sizes.at(symbol));
    if (!std::ranges::contains(parts, part)) parts.push_back(std::move(part));
  }
  return join(parts, ", ");
}

}  // namespace tilewright
