// Keeps narrow weights narrow in the library. Where what a kernel reads is much larger than the model's own constants,
// the library gets those constants, and the code that widens and packs them (see bytecode::Unpacking). A library
// with several variants gets them for any weight, since one copy then serves all.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/passes/formula.h"
#include "link/kernel_set.h"
#include "link/value_table.h"

namespace tilewright {

class UnpackingCompiler {
 public:
  UnpackingCompiler(const Graph& graph, KernelSet& kernels, ValueTable& values, SizeCompiler& sizes, Packing packing,
                    bytecode::Unpacking& unpacking)
      : graph_(graph), kernels_(kernels), values_(values), sizes_(sizes), packing_(packing), unpacking_(unpacking) {}

  // Each gives nothing if the result is better stored as it is.
  // A tensor that a kernel reads as it lies.
  std::optional<bytecode::ValueId> widened(TensorId id);
  // An entry for each of the kernel's buffers, of which only the packed ones are set. `arrays` is their contents.
  std::optional<bytecode::ValueIds> packed(const ModelKernel& chosen, const TensorIds& inputs,
                                           std::span<const Array> arrays, bool stays_narrow);

 private:
  // A kernel whose `prepare` phases are in the library.
  struct Shipped {
    Kernel kernel;
    std::uint32_t first_phase = 0;
  };

  std::vector<Array> sources_of(TensorId id);
  // A place in the unpacked weights, and whether it is new. Equal contents share one.
  std::pair<bytecode::ValueId, bool> place(const Array& contents);
  bytecode::ValueId transient(DType type, std::int64_t elements, bytecode::UnpackJob& job);
  bytecode::ValueId input_for(TensorId id, bytecode::UnpackJob& job);
  void widen(const Formula& formula, bytecode::ValueId result, bytecode::UnpackJob& job);
  const Shipped& ship(const std::string& symbol, const std::function<Kernel()>& make);
  // Any of the kernel's own buffers that `buffers` leaves out becomes transient.
  void add_call(const Shipped& code, bytecode::ValueIds buffers, bytecode::UnpackJob& job);

  const Graph& graph_;
  KernelSet& kernels_;
  ValueTable& values_;
  SizeCompiler& sizes_;
  Packing packing_;
  bytecode::Unpacking& unpacking_;
  std::map<std::string, Shipped> shipped_;                                       // By symbol.
  std::map<std::pair<std::uint64_t, std::uint64_t>, bytecode::ValueId> places_;  // By a 128-bit hash of the contents.
};

}  // namespace tilewright
