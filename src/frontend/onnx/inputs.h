// Gives the model's inputs their types, from what it declares and from the options.
#pragma once

#include <vector>

#include "frontend/onnx/import.h"
#include "frontend/onnx/importer.h"

namespace tilewright::frontend {

// Of an open extent: the model's name for it, or else "INPUT[AXIS]".
std::string extent_name(const ValueDef& input, const DeclaredExtent& extent, std::size_t axis);

// Those that the caller must give, then those that have a default.
std::vector<ValueDef> callers_inputs(const ModelDef& model, const ImportOptions& options);

// An input that declares no rank takes that of its sample, and its extents stay open.
void take_ranks_from_samples(ModelDef& model, const ImportOptions& options);

// The sizes that the options fix. A shape given for one input fixes its named dimensions in the others too.
SizeValues fixed_sizes(const std::vector<ValueDef>& inputs, const ImportOptions& options);

// Of a value that declares its rank. An open extent that `sizes` does not fix becomes a size symbol.
Shape declared_shape(const ValueDef& value, const SizeValues& sizes);

// Adds the input to the graph as a parameter, and to the scope.
void bind_input(const ValueDef& input, const ModelDef& model, const ImportOptions& options, const SizeValues& sizes,
                GraphBuilder& builder, Scope& scope);

}  // namespace tilewright::frontend
