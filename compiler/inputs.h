// Sizes and values for inputs that nobody gave.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/tensors/shapes.h"
#include "frontend/tensors/tensor_files.h"
#include "graph/graph.h"
#include "graph/ports.h"
#include "tilewright/options.h"

namespace tilewright {

std::vector<Port> input_ports(const Graph& graph);

// The sizes that `shapes` imply, and then those of `dims`. Throws InputError if they do not fit the ports.
SizeValues given_sizes(const std::vector<Port>& ports, const NamedShapes& shapes, const SizeValues& dims = {});

// `sizes`, and a sensible default for each of the ports' other sizes. If there are such, and `on_note` is given, it
// gets a line that lists them.
SizeValues typical_sizes(const std::vector<Port>& ports, SizeValues sizes, const Notes& on_note = nullptr);

// The same for a graph, whose defaults are also nudged to meet its requirements.
SizeValues typical_sizes(const Graph& graph, SizeValues sizes, const Notes& on_note = nullptr);

// Values for the ports without a default. Integers and bools are 1, which suits masks, counts and indices alike.
NamedArrays generate_inputs(const std::vector<Port>& ports, const SizeValues& sizes, std::uint64_t seed = 0);
// The same, but keeps those of `earlier` whose shapes still fit.
NamedArrays regenerated(NamedArrays earlier, const std::vector<Port>& ports, const SizeValues& sizes);
// Generated inputs, in which the two parts of each sequence fit together.
NamedArrays with_valid_sequences(NamedArrays inputs, const ContainerPorts& containers);

// As "batch=1, sequence=128". Each name is there once, however many dimensions share it.
std::string sizes_text(const std::vector<std::string>& symbols, const SizeValues& sizes);

}  // namespace tilewright
