// The bytecode's registers for tensors: which one holds each tensor of the graph, and where its memory comes from.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "link/bytecode_compiler.h"
#include "link/size_compiler.h"
#include "runtime/core/string_table.h"

namespace tilewright {

class ValueTable {
 public:
  ValueTable(const Graph& graph, bytecode::Program& program, SizeCompiler& sizes, const StoreWeights& store);

  // A constant is stored when it is first asked for.
  bytecode::ValueId operator[](TensorId id);
  bytecode::ValueId constant(const Array& array);
  // A constant that is stored only by `store_cold_constants`.
  bytecode::ValueId cold_constant(const Array& array);
  void store_cold_constants();
  // A register for memory that is not stored, but has a fixed place.
  bytecode::ValueId at_offset(DType type, const Dims& dims, bytecode::Storage storage, std::int64_t offset);
  // As kernels read it, with strings as handles.
  Array constant_data(TensorId id);

  // Memory for a tensor that the next instruction writes.
  bytecode::ValueId allocate(TensorId id, const std::string& where);
  bytecode::ValueId allocate(const TensorType& type, const std::string& where, bool may_use_arena = true);
  // A register whose memory and extents something else will supply: the caller, a routine or a Share.
  bytecode::ValueId receive(TensorId id, const std::string& where,
                            SizeCompiler::Known known = SizeCompiler::Known::kInBody);
  // Follows `receive`: binds the new symbols of its shape, and checks the other extents.
  void adopt(TensorId id, const std::string& subject);
  // Call this after the instruction that uses it last.
  void release(bytecode::ValueId value);

  // Emits a run-time check, in the prologue where possible.
  void check(bytecode::SizeId condition, bytecode::Message failure);

  // Inside a branch or a loop, instructions may never run, so a size that they use may be nonsense.
  void enter_block() { ++depth_; }
  void leave_block() { --depth_; }

  std::vector<std::string> strings() const;

 private:
  bytecode::ValueId add(bytecode::Value value);
  bytecode::ValueId add_weights(const Array& array);
  bool is_sure_before_run(bytecode::SizeId id) const;

  const Graph& graph_;
  bytecode::Program& program_;
  SizeCompiler& sizes_;
  const StoreWeights& store_;
  StringTable strings_;
  std::vector<std::optional<bytecode::ValueId>> values_;  // By tensor.
  std::unordered_set<TensorId> shared_;                   // Those that pass from one block to another.
  std::unordered_set<TensorId> looked_up_;
  std::unordered_map<TensorId, int> outputs_;
  std::vector<std::pair<bytecode::ValueId, Array>> cold_;
  int depth_ = 0;
};

// Builds messages.
bytecode::Message& operator<<(bytecode::Message& message, std::string_view text);
bytecode::Message& operator<<(bytecode::Message& message, bytecode::SizeId size);

}  // namespace tilewright
