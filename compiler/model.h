// A model as every backend starts from it: imported, optimised by the rules, and with a typical value for every size.
#pragma once

#include "compiler/inputs.h"
#include "database/trade.h"
#include "frontend/onnx/import.h"
#include "graph/passes/passes.h"

namespace tilewright {

struct Model {
  ModelSource source;
  ImportOptions import;
  PassOptions passes;
  std::uint64_t hash = 0;  // Of its files.
  Graph graph;
  // At least one set, each with a value for every size of the graph, those bound at run time included. They come
  // from the options' shapes, else from their inputs, else from defaults.
  std::vector<SizeValues> typical;
  NamedArrays given_inputs;    // All named.
  std::optional<Trade> trade;  // If there is one, it has narrowed `graph`.
};

// `model` has no trade. The two share their weights.
Model narrowed(Model model, Trade trade);

// `samples` are tensor files, which give the ranks that the model does not declare if the options have no inputs.
Model load_model(const ModelSource& source, const ModelOptions& options = {}, const Notes& on_note = nullptr,
                 const std::string& samples = "", bool packs_weights = true);
ImportOptions import_options(const ModelOptions& options);

// The given inputs if there are any, and else valid ones generated at the sizes `typical[set]`. Inputs that have a
// default are left out.
NamedArrays sample_inputs(const Model& model, std::uint64_t seed = 0, std::size_t set = 0);

}  // namespace tilewright
