// The planner's registers for tensors: which one holds each tensor of the graph, and where its memory comes from.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "link/planner.h"
#include "link/size_compiler.h"
#include "runtime/core/string_table.h"

namespace tilewright {

class ValueTable {
 public:
  ValueTable(const Graph& graph, plan::Plan& plan, SizeCompiler& sizes, const StoreWeights& store);

  // A constant is stored when it is first asked for.
  plan::ValueId operator[](TensorId id);
  plan::ValueId constant(const Array& array);
  // One that is held back until `store_cold_constants`.
  plan::ValueId cold_constant(const Array& array);
  void store_cold_constants();
  // As kernels read it, with strings as handles.
  Array constant_data(TensorId id);

  // Memory for a tensor that the next instruction writes.
  plan::ValueId allocate(TensorId id, const std::string& where);
  plan::ValueId allocate(const TensorType& type, const std::string& where, bool may_use_arena = true);
  // A register whose memory and extents something else will supply: the caller, a routine or a Share.
  plan::ValueId receive(TensorId id, const std::string& where,
                        SizeCompiler::Known known = SizeCompiler::Known::kInBody);
  // Once it has arrived: binds the new symbols of its shape, and checks the other extents.
  void adopt(TensorId id, const std::string& subject);
  // The last instruction was its last use.
  void release(plan::ValueId value);

  // Put in the prologue where possible.
  void check(plan::SizeId condition, plan::Message failure);

  // Inside a branch or a loop, instructions may never run, so a size that they use may be nonsense.
  void enter_block() { ++depth_; }
  void leave_block() { --depth_; }

  std::vector<std::string> strings() const;

 private:
  plan::ValueId add(plan::Value value);
  plan::ValueId add_weights(const Array& array);
  bool is_sure_before_run(plan::SizeId id) const;

  const Graph& graph_;
  plan::Plan& plan_;
  SizeCompiler& sizes_;
  const StoreWeights& store_;
  StringTable strings_;
  std::vector<std::optional<plan::ValueId>> values_;  // By tensor.
  std::unordered_set<TensorId> shared_;               // Those that pass from one block to another.
  std::unordered_map<TensorId, int> outputs_;
  std::vector<std::pair<plan::ValueId, Array>> cold_;
  int depth_ = 0;
};

// Builds messages.
plan::Message& operator<<(plan::Message& message, std::string_view text);
plan::Message& operator<<(plan::Message& message, plan::SizeId size);

}  // namespace tilewright
