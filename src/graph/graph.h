// A model as tensors and the steps that make them.
//
// The importer builds one from Compute steps and the few things that tensor expressions cannot say. `optimise` then
// replaces the Compute steps with RunTask steps. Blocks nest, and a step sees every tensor and size made before it in
// its own block and those around it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "graph/rewrites/rewrite.h"
#include "graph/task.h"
#include "ir/rewrite.h"
#include "ir/stage.h"
#include "support/array.h"
#include "support/cache_list.h"

namespace tilewright {

// A position in Graph::tensors, and the `id` of a load.
using TensorId = int;
using TensorIds = std::vector<TensorId>;

struct Formula;

struct TensorInfo {
  TensorType type;
  std::string name;  // The model's name for it, if it has one. Only for messages.
  std::optional<Array> constant;
  std::string site;  // Once the passes have named it: see graph/rewrites/sites.h.
  // Gives `constant` from narrower ones, so it goes when that changes. See graph/passes/formula.h.
  std::shared_ptr<const Formula> formula;
  Keeping keeping = Keeping::kAsUsual;
};

// A node of the model, for messages.
struct Origin {
  std::string node;
  std::string op_type;
  bool operator==(const Origin&) const = default;
};

struct Step;

struct Block {
  TensorIds parameters;
  std::vector<Step> steps;
  TensorIds results;
};

// Some tensors arrive with a shape that only run time knows: a block's parameters, and the outputs of Call, Branch
// and Loop. Where such an extent is a bare size symbol that no earlier tensor has bound, it takes the actual value
// (anew in each iteration). Every other extent must equal the actual one.

// One output, whose elements are `body` (see Stage). Its inputs are the tensors that `body` loads.
struct Compute {
  Expr body;
};

// One output. `sizes` holds the values of the task's sizes, in terms of the graph's.
struct RunTask {
  std::shared_ptr<const Task> task;
  std::string key;
  Exprs sizes;
  bool may_mix = false;  // Its sum may take a form that mixes values: see graph/passes/exactness.h.
  std::string own_site;  // Its output's, if it is scheduled apart from equal tasks.
};

// A routine of the runtime, for what is no tensor expression: sorting, NonZero, scatter, strings.
struct Call {
  std::string routine;
  std::vector<std::int64_t> options;
};

// Binds `symbol` to the int64 scalar that is the only input. A negative value is an error.
struct BindSize {
  Expr symbol;
};

// Ends the run with `message` unless a condition on sizes holds.
struct Require {
  Expr condition;
  std::string message;
  bool guards_dead_end = false;  // It stands for a path of the model that could not be compiled.
};

// The only input is a bool scalar. The outputs are the results of blocks[0] if it is true, and else of blocks[1].
struct Branch {};

// Inputs: the most iterations (int64 scalar), whether to start (bool scalar), and the carried tensors. blocks[0] takes
// the iteration, the condition and the carried tensors. It gives the next condition, the next carried tensors, and
// tensors to collect. Outputs: the last carried tensors, then the collected ones stacked along a new first axis.
struct Loop {
  std::size_t joined = 0;  // So many collected tensors, the last ones, are concatenated along their first axis instead.

  bool joins(std::size_t output, std::size_t outputs) const { return output + joined >= outputs; }
};

struct Step {
  std::variant<Compute, RunTask, Call, BindSize, Require, Branch, Loop> action;
  TensorIds inputs;
  TensorIds outputs;
  std::vector<Block> blocks;
  std::vector<Origin> origins;  // The heaviest first.
};

struct Graph {
  std::vector<TensorInfo> tensors;
  // Its parameters are the model's inputs, and its results the outputs. A result may be any tensor: also an input, a
  // constant, or another result.
  Block main;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::map<std::string, Array> input_defaults;  // For inputs that the caller may leave out.
  std::map<std::string, std::string> metadata;
  bool is_exact = false;           // Its user has asked for plain sums only.
  std::set<TensorId> allow_bytes;  // Weights whose products the model allows to round the other factor to 8 bits.
  bool packs_weights = true;       // As PassOptions::packs_weights.
  bool is_decoder = false;         // It has caches and attention.
  std::vector<Cache> caches;       // See graph/passes/caches.h.
  Rewrites decisions;              // Each rewrite that the passes could make, with what was chosen.

  const TensorInfo& operator[](TensorId id) const { return tensors[static_cast<std::size_t>(id)]; }
  TensorInfo& operator[](TensorId id) { return tensors[static_cast<std::size_t>(id)]; }
  TensorId add_tensor(TensorInfo info);
};

// Visits steps in program order, a step before its blocks.
void for_each_step(const Block& block, const std::function<void(const Step&)>& visit);

// Visits a block and every block nested in it, inner ones first.
void for_each_block(Block& block, const std::function<void(Block&)>& visit);

// An element of a numeric constant, by its row-major position.
Expr element_of(const Array& constant, std::int64_t position);

// The distinct tensors that an expression loads.
TensorIds loaded_tensors(const Expr& expr);

// Throws InternalError unless every tensor is made once, before its uses, and loaded with its own type and rank.
void verify(const Graph& graph);

std::ostream& operator<<(std::ostream& out, const Graph& graph);

}  // namespace tilewright
