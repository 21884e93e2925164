// A model as tuning and building need it: imported, optimised, and with a typical value for every size.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compiler/inputs.h"
#include "frontend/onnx/import.h"
#include "graph/passes/passes.h"
#include "graph/workload.h"
#include "target/target.h"

namespace tilewright {

struct AcceleratorOptions;
struct Offload;
struct Scales;

struct ModelOptions {
  ImportOptions import;
  std::vector<NamedShapes> opt_shapes;  // One for each --opt-shapes.
  std::string inputs;                   // --inputs: a file or folder, or empty.
  PassOptions passes;
  std::shared_ptr<const AcceleratorOptions> accelerator;  // Null for a CPU.
};

struct Model {
  std::string path;
  std::uint64_t hash = 0;  // Of its files.
  Graph graph;             // Optimised.
  // At least one set, each with a value for every size of the graph, those bound at run time included. They come
  // from --opt-shapes, else from --inputs, else from defaults.
  std::vector<SizeValues> typical;
  NamedArrays given_inputs;        // From --inputs, all named.
  std::vector<std::string> notes;  // For the user: which sizes were assumed.

  // For an accelerator (see compiler/accelerated.h):
  std::shared_ptr<const Offload> offload;
  Target host;                           // The CPU that does the rest.
  std::shared_ptr<const Scales> scales;  // If it was calibrated just now.
};

Model load_model(const std::string& path, const ModelOptions& options = {});

// The given inputs if there are any, and else valid ones generated at the sizes `typical[set]`. Inputs that have a
// default are left out.
NamedArrays sample_inputs(const Model& model, std::uint64_t seed = 0, std::size_t set = 0);

// The distinct workloads at all sets of typical sizes, in order of first use. Counts are for one run at each set.
// For an accelerator they are its layers, and the CPU's kernels keep their default schedules.
std::vector<WorkloadUse> list_workloads(const Model& model, LayoutPolicy policy, const Target& target);

}  // namespace tilewright
