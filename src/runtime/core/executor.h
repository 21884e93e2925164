// Runs a plan, one call at a time. It owns the threads and the memory of that call, and keeps them for the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/arena.h"
#include "runtime/core/plan.h"
#include "runtime/core/routine.h"

namespace tilewright {

// A model as it lies in a library.
struct Program {
  plan::Plan plan;
  const std::byte* weights = nullptr;
  const PhaseFunction* phases = nullptr;
};

// Where the caller wants an output, so that its kernel can write it there.
class OutputPlaces {
 public:
  virtual ~OutputPlaces() = default;
  // Null leaves it to the executor. `shape` has no data.
  virtual std::byte* place(std::size_t output, const TensorView& shape) = 0;
};

// Each has an entry for each of Plan::steps, to which a run adds.
struct StepTimes {
  double* seconds = nullptr;
  std::int64_t* calls = nullptr;
};

class Executor {
 public:
  Executor(const Program& program, int threads);

  // The tensor must have the type and the rank of the input, and last until `end_run`.
  void set_input(std::size_t input, const TensorView& tensor);
  void set_default_input(std::size_t input);
  // Throws RunError or std::bad_alloc. `end_run` has to follow in either case.
  void run(OutputPlaces& places, const std::optional<StepTimes>& times);
  // Valid until the next call of any function here.
  TensorView output(std::size_t output);
  void end_run();

  StringTable& strings() { return strings_; }
  std::int64_t size(plan::SizeId id) const { return sizes_[id]; }

 private:
  class RoutineResults;

  struct Register {
    std::byte* data = nullptr;
    Heap::Block* block = nullptr;  // If the data is on the heap.
  };

  void prepare_for_shapes();
  void place_arena();
  void execute(std::span<const plan::Instruction> instructions);
  void execute(const plan::ComputeSize& compute);
  void execute(const plan::ReadSize& read);
  void execute(const plan::WriteSize& write);
  void execute(const plan::Check& check);
  void execute(const plan::JumpUnless& jump);
  void execute(const plan::Allocate& allocate);
  void execute(const plan::Release& release);
  void execute(const plan::Share& share);
  void execute(const plan::Append& append);
  void execute(const plan::RunKernel& kernel);
  void execute(const plan::RunRoutine& call);

  TensorView view(plan::ValueId id, std::vector<std::int64_t>& dims) const;
  std::int64_t bytes(plan::ValueId id);
  void set_dims(plan::ValueId id, std::span<const std::int64_t> dims);
  Register take_from_heap(plan::ValueId id, std::int64_t bytes);
  // Takes over the hold that `contents` has on its block.
  void assign(plan::ValueId id, Register contents);
  std::string text(const plan::Message& message) const;
  [[noreturn]] void refuse_index(const plan::RunKernel& kernel);

  const Program& program_;
  const plan::Plan& plan_;
  std::unique_ptr<ThreadPool> pool_;
  std::vector<std::int64_t> sizes_;
  std::vector<Register> values_;
  std::vector<Routine> routines_;  // By step.
  plan::ValueIds arena_values_;
  plan::ValueIds dynamic_values_;
  Pages arena_;
  Heap heap_;
  StringTable strings_;
  Draws draws_;
  bool ready_for_shapes_ = false;

  // Of the current run.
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
