// Gives the model's inputs their types, from what it declares and from the options.
#pragma once

#include <vector>

#include "frontend/onnx/import.h"
#include "frontend/onnx/importer.h"
#include "frontend/tensors/container_ports.h"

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
Shape declared_shape(const ValueDef& value, const SizeValues& sizes, SharedNames* shared = nullptr);

// Makes the graph's parameters, and names the inputs in the scope.
class InputBinder {
 public:
  InputBinder(const ModelDef& model, const ImportOptions& options, Importer& importer, Scope& scope);

  // With `shared`, each use of a dimension's name gets its size from there.
  void bind(const ValueDef& input, SharedNames* shared = nullptr);
  // After all inputs, since the second parts of sequences and maps come last.
  ContainerPorts bind_containers();

  const SizeValues& sizes() const { return sizes_; }  // Those that the options fix.

 private:
  Tensor add_parameter(const std::string& name, const TensorType& type);
  void add_container(const ValueDef& input);

  const ModelDef& model_;
  const ImportOptions& options_;
  Importer& importer_;
  Scope& scope_;
  SizeValues sizes_;
  ContainerPorts containers_;
};

// For the second part of one of `values`: its name and the suffix, unless that is taken.
std::string second_part_name(const ContainerPort& port, const std::vector<ValueDef>& values);

}  // namespace tilewright::frontend
