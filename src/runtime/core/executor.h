// The bytecode interpreter. It runs one call at a time, and keeps its threads and memory for the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/arena.h"
#include "runtime/core/bytecode.h"
#include "runtime/core/routine.h"

namespace tilewright {

// A model's bytecode, and the data and code that it refers to.
struct LinkedModel {
  bytecode::Program program;
  const std::byte* weights = nullptr;
  const PhaseFunction* phases = nullptr;
  const Routine* routines = nullptr;    // One for each of `bytecode::routine_calls`.
  const std::byte* unpacked = nullptr;  // A session sets this and the next.
  DeviceSlot* device = nullptr;
};

// Where the caller wants an output, so that its kernel can write it there.
class OutputPlaces {
 public:
  virtual ~OutputPlaces() = default;
  // Returns null if the executor should allocate it. `shape` has no data.
  virtual std::byte* place(std::size_t output, const TensorView& shape) = 0;
};

// Each has an entry for each of Program::steps, to which a run adds.
struct StepTimes {
  double* seconds = nullptr;
  std::int64_t* calls = nullptr;
};

class Executor {
 public:
  Executor(const LinkedModel& model, int threads);

  // The tensor must have the type and the rank of the input, and last until `end_run`.
  void set_input(std::size_t input, const TensorView& tensor);
  void set_default_input(std::size_t input);
  // Throws RunError or std::bad_alloc. `end_run` has to follow in either case.
  void run(OutputPlaces& places, const std::optional<StepTimes>& times);
  // Valid until the next call of any function here.
  TensorView output(std::size_t output);
  void end_run();

  ThreadPool& pool() { return *pool_; }
  StringTable& strings() { return strings_; }
  std::int64_t size(bytecode::SizeId id) const { return sizes_[id]; }

 private:
  class RoutineResults;

  struct Register {
    std::byte* data = nullptr;
    Heap::Block* block = nullptr;  // If the data is on the heap.
    std::size_t padding = 0;       // Of an output whose rank varies: the first axes that it lacks in this run.
  };

  void prepare_for_shapes();
  void place_arena();
  void execute(std::span<const bytecode::Instruction> instructions);
  void execute(const bytecode::ComputeSize& compute);
  void execute(const bytecode::ReadSize& read);
  void execute(const bytecode::WriteSize& write);
  void execute(const bytecode::Check& check);
  void execute(const bytecode::JumpUnless& jump);
  void execute(const bytecode::Allocate& allocate);
  void execute(const bytecode::Release& release);
  void execute(const bytecode::Share& share);
  void execute(const bytecode::Append& append);
  void execute(const bytecode::RunKernel& kernel);
  void execute(const bytecode::RunRoutine& call);
  void execute(const bytecode::ContinueCache& cache);

  TensorView view(bytecode::ValueId id, std::vector<std::int64_t>& dims) const;
  std::int64_t bytes(bytecode::ValueId id);
  void set_dims(bytecode::ValueId id, std::span<const std::int64_t> dims);
  Register take_from_heap(bytecode::ValueId id, std::int64_t bytes);
  // Takes over the reference that `contents` holds to its heap block.
  void assign(bytecode::ValueId id, Register contents);
  std::string text(const bytecode::Message& message) const;
  [[noreturn]] void refuse_index(const bytecode::RunKernel& kernel);

  const LinkedModel& model_;
  const bytecode::Program& program_;
  std::unique_ptr<ThreadPool> pool_;
  std::vector<std::int64_t> sizes_;
  std::vector<Register> values_;
  std::vector<Routine> routines_;  // Indexed by step.
  bytecode::ValueIds arena_values_;
  bytecode::ValueIds dynamic_values_;
  std::vector<ArenaRequest> arena_requests_;  // What the arena is laid out for.
  Pages arena_;
  Heap heap_;
  StringTable strings_;
  Draws draws_;
  bool ready_for_shapes_ = false;

  // The state of the current run.
  std::size_t next_ = 0;
  OutputPlaces* places_ = nullptr;
  std::optional<StepTimes> times_;

  // Working space, kept so that a run need not allocate.
  std::vector<std::int64_t> dims_;
  std::vector<void*> buffers_;
  std::vector<std::int64_t> arguments_;
  std::vector<TensorView> operands_;
  std::vector<std::vector<std::int64_t>> operand_dims_;
};

}  // namespace tilewright
