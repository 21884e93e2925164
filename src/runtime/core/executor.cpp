#include "runtime/core/executor.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <functional>
#include <limits>
#include <new>

#include "runtime/os/system.h"

namespace tilewright {
namespace {

using bytecode::SizeId;
using bytecode::Storage;
using bytecode::ValueId;

// What an empty tensor points at. A kernel may read it, but never writes.
std::byte* nothing() {
  alignas(kCacheLineBytes) static std::array<std::byte, kCacheLineBytes> zeros{};
  return zeros.data();
}

[[noreturn]] void rethrow_at(const std::string& where, const RunError& error) {
  throw RunError(message(where, ": ", error.what()), error.failure());
}

class StepTimer {
 public:
  StepTimer(const std::optional<StepTimes>& times, std::size_t step) : times_(times), step_(step) {
    if (times_) start_ = monotonic_time();
  }
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;

  ~StepTimer() {
    if (!times_) return;
    times_->seconds[step_] += std::chrono::duration<double>(monotonic_time() - start_).count();
    ++times_->calls[step_];
  }

 private:
  const std::optional<StepTimes>& times_;
  std::size_t step_;
  std::chrono::nanoseconds start_{};
};

}  // namespace

class Executor::RoutineResults : public RoutineOutputs {
 public:
  RoutineResults(Executor& executor, const bytecode::RunRoutine& call) : executor_(executor), call_(call) {}

  std::size_t count() const override { return call_.outputs.size(); }
  DType type(std::size_t output) const override { return executor_.program_.values[call_.outputs[output]].type; }

  TensorView allocate(std::size_t output, std::span<const std::int64_t> dims) override {
    const ValueId id = call_.outputs[output];
    const std::vector<bytecode::Port>& ports = executor_.program_.outputs;
    const auto port = std::ranges::find(ports, id, &bytecode::Port::value);
    const bytecode::SizeIds& extents = executor_.program_.values[id].dims;
    if (port != ports.end() ? dims.size() > extents.size() : dims.size() != extents.size())
      refuse("a result of shape ", dims, " has the wrong rank");
    const std::size_t padding = extents.size() - dims.size();
    for (std::size_t axis = 0; axis < extents.size(); ++axis)
      executor_.sizes_[extents[axis]] = axis < padding ? 1 : dims[axis - padding];
    const std::int64_t bytes = checked_bytes(type(output), dims);
    std::byte* place = port != ports.end() && bytes > 0
                           ? executor_.places_->place(port - ports.begin(), {type(output), dims})
                           : nullptr;
    executor_.assign(id, place != nullptr ? Register{place} : executor_.take_from_heap(id, bytes));
    executor_.values_[id].padding = padding;
    return executor_.view(id, executor_.operand_dims_[call_.inputs.size() + output]);
  }

 private:
  Executor& executor_;
  const bytecode::RunRoutine& call_;
};

Executor::Executor(const LinkedModel& model, int threads)
    : model_(model),
      program_(model.program),
      pool_(std::make_unique<ThreadPool>(threads)),
      sizes_(program_.sizes),
      values_(program_.values.size()),
      routines_(program_.steps.size()) {
  for (const std::string& constant : program_.strings) strings_.intern(constant);
  for (ValueId id = 0; id < values_.size(); ++id) {
    const bytecode::Value& value = program_.values[id];
    dims_.reserve(value.dims.size());
    if (value.storage == Storage::kWeights) values_[id].data = const_cast<std::byte*>(model.weights) + value.offset;
    if (value.storage == Storage::kUnpacked) values_[id].data = const_cast<std::byte*>(model.unpacked) + value.offset;
    if (value.storage == Storage::kArena) arena_values_.push_back(id);
    if (value.storage == Storage::kDynamic) dynamic_values_.push_back(id);
  }
  for (const Routine* routine = model.routines; const bytecode::Instruction& instruction : program_.body) {
    if (const auto* call = std::get_if<bytecode::RunRoutine>(&instruction)) {
      routines_[call->step] = *routine++;
      operand_dims_.resize(std::max(operand_dims_.size(), call->inputs.size() + call->outputs.size()));
    } else if (const auto* kernel = std::get_if<bytecode::RunKernel>(&instruction)) {
      buffers_.reserve(kernel->buffers.size());
      for (const bytecode::RunPhase& phase : kernel->phases) pool_->reserve_scratch(sizes_[phase.scratch_bytes]);
    }
  }
  const auto is_fixed = [](const bytecode::Port& port) { return !std::ranges::contains(port.shape, -1); };
  if (!std::ranges::all_of(program_.inputs, is_fixed)) return;
  for (const bytecode::Port& input : program_.inputs) set_dims(input.value, input.shape);
  prepare_for_shapes();
}

void Executor::set_input(std::size_t input, const TensorView& tensor) {
  const ValueId id = program_.inputs[input].value;
  if (!std::ranges::equal(view(id, dims_).dims, tensor.dims)) {
    ready_for_shapes_ = false;
    set_dims(id, tensor.dims);
  }
  values_[id].data = tensor.size() == 0 ? nothing() : tensor.data;
}

void Executor::set_default_input(std::size_t input) {
  set_input(input, view(program_.inputs[input].default_value, arguments_));
}

void Executor::run(OutputPlaces& places, const std::optional<StepTimes>& times) {
  if (pool_->lost_threads()) pool_ = std::make_unique<ThreadPool>(pool_->threads());
  places_ = &places;
  times_ = times;
  if (!ready_for_shapes_) prepare_for_shapes();
  execute(program_.body);
}

TensorView Executor::output(std::size_t output) {
  const ValueId id = program_.outputs[output].value;
  TensorView tensor = view(id, dims_);
  tensor.dims = tensor.dims.subspan(values_[id].padding);
  return tensor;
}

void Executor::end_run() {
  for (const ValueId id : dynamic_values_) values_[id] = {};
  heap_.end_run();
  draws_.end_run();
  strings_.truncate(program_.strings.size());
}

void Executor::prepare_for_shapes() {
  execute(program_.prologue);
  place_arena();
  ready_for_shapes_ = true;
}

void Executor::place_arena() {
  // From one token to the next, a decoder's inputs grow and its working memory does not.
  const auto is_unchanged = [&](ValueId id, const ArenaRequest& request) { return bytes(id) == request.bytes; };
  if (std::ranges::equal(arena_values_, arena_requests_, is_unchanged)) return;
  arena_requests_.clear();
  std::vector<ArenaRequest> requests;
  requests.reserve(arena_values_.size());
  for (const ValueId id : arena_values_) requests.push_back({bytes(id), program_.values[id].lifetime});
  const ArenaLayout layout = lay_out_arena(requests);
  try {
    // Grow geometrically, since a decoder's shapes get a little larger with each call.
    if (layout.bytes > arena_.size()) arena_.reserve(std::max(layout.bytes, arena_.size() + arena_.size() / 4));
  } catch (const std::bad_alloc&) {
    throw RunError(message("cannot allocate the ", layout.bytes, " bytes of working memory that these shapes need"),
                   RunFailure::kOutOfMemory);
  }
  for (std::size_t k = 0; k < requests.size(); ++k) values_[arena_values_[k]].data = arena_.data() + layout.offsets[k];
  arena_requests_ = std::move(requests);
}

void Executor::execute(std::span<const bytecode::Instruction> instructions) {
  for (next_ = 0; next_ < instructions.size();) {
    std::visit([&](const auto& instruction) { execute(instruction); }, instructions[next_++]);
  }
}

void Executor::execute(const bytecode::ComputeSize& compute) { sizes_[compute.result] = evaluate(compute, sizes_); }

// ReadSize and WriteSize assume a little-endian CPU.
void Executor::execute(const bytecode::ReadSize& read) {
  sizes_[read.to] = 0;
  std::memcpy(&sizes_[read.to], values_[read.from].data, bytes_of(program_.values[read.from].type));
}

void Executor::execute(const bytecode::WriteSize& write) {
  std::memcpy(values_[write.to].data, &sizes_[write.from], bytes_of(program_.values[write.to].type));
}

void Executor::execute(const bytecode::Check& check) {
  if (sizes_[check.condition] == 0) refuse(text(check.failure));
}

void Executor::execute(const bytecode::JumpUnless& jump) {
  if (sizes_[jump.condition] == 0) next_ = jump.target;
}

void Executor::execute(const bytecode::Allocate& allocate) {
  const ValueId id = allocate.value;
  const std::int64_t needed = bytes(id);
  std::byte* place = allocate.output >= 0 && needed > 0 ? places_->place(allocate.output, view(id, dims_)) : nullptr;
  try {
    assign(id, place != nullptr ? Register{place} : take_from_heap(id, needed));
  } catch (const RunError& error) {
    rethrow_at(program_.values[id].where, error);
  }
}

void Executor::execute(const bytecode::Release& release) { assign(release.value, {}); }

void Executor::execute(const bytecode::Share& share) {
  const Register contents = values_[share.from];
  if (contents.block != nullptr) ++contents.block->holders;
  assign(share.to, contents);
  set_dims(share.to, view(share.from, dims_).dims);
}

void Executor::execute(const bytecode::Append& append) {
  const bytecode::Value& stack = program_.values[append.to];
  const std::int64_t item_bytes = bytes(append.from);
  const std::int64_t held_bytes = bytes(append.to);
  const TensorView item = view(append.from, dims_);
  const bool joins = item.dims.size() == stack.dims.size();
  const auto slice = item.dims.subspan(joins ? 1 : 0);
  const auto earlier = view(append.to, arguments_).dims.subspan(1);
  const std::int64_t count = sizes_[stack.dims[0]];
  if (count > 0 && !std::ranges::equal(slice, earlier)) {
    refuse(stack.where, ": iteration ", count, " gives the shape ", slice, ", but those before it gave ", earlier);
  }
  const Register held = values_[append.to];
  if (item_bytes > 0 && (held.block == nullptr || held.block->pages.size() < held_bytes + item_bytes)) {
    const Register larger = take_from_heap(append.from, 2 * held_bytes + item_bytes);
    std::copy_n(held.data, held_bytes, larger.data);
    assign(append.to, larger);
  }
  std::copy_n(item.data, item_bytes, values_[append.to].data + held_bytes);
  sizes_[stack.dims[0]] = count + (joins ? item.dims[0] : 1);
  for (std::size_t axis = 0; axis < slice.size(); ++axis) sizes_[stack.dims[axis + 1]] = slice[axis];
}

void Executor::execute(const bytecode::RunKernel& kernel) {
  const StepTimer timer(times_, kernel.step);
  if (std::ranges::any_of(program_.values[kernel.output].dims, [&](SizeId id) { return sizes_[id] == 0; })) return;
  buffers_.clear();
  for (const ValueId id : kernel.buffers) buffers_.push_back(values_[id].data);
  arguments_.clear();
  for (const SizeId id : kernel.sizes) arguments_.push_back(sizes_[id]);
  for (const bytecode::RunPhase& phase : kernel.phases) {
    const PhaseCall call{model_.phases[phase.function], buffers_.data(), arguments_.data(), sizes_[phase.items],
                         sizes_[phase.scratch_bytes]};
    if (pool_->run(call) != KernelStatus::kOk) refuse_index(kernel);
  }
}

void Executor::execute(const bytecode::RunRoutine& call) {
  const StepTimer timer(times_, call.step);
  operands_.clear();
  for (const ValueId id : call.inputs) operands_.push_back(view(id, operand_dims_[operands_.size()]));
  RoutineResults results(*this, call);
  try {
    routines_[call.step]({operands_, call.options, results, strings_, *pool_, draws_, model_.device});
  } catch (const RunError& error) {
    rethrow_at(call.where, error);
  }
}

void Executor::execute(const bytecode::ContinueCache& cache) {
  const TensorView past = view(program_.inputs[cache.past].value, dims_);
  const TensorView present = view(program_.outputs[cache.present].value, arguments_);
  sizes_[cache.copies] = past.data == present.data ? 0 : 1;
  if (past.data != present.data || past.size() == 0 || past.size() == present.size()) return;
  const std::int64_t slabs = std::ranges::fold_left(past.dims.first(cache.axis), 1L, std::multiplies());
  const std::int64_t old_bytes = std::ssize(past.bytes()) / slabs;
  const std::int64_t new_bytes = std::ssize(present.bytes()) / slabs;
  for (std::int64_t slab = slabs - 1; slab > 0; --slab)
    std::memmove(present.data + slab * new_bytes, past.data + slab * old_bytes, old_bytes);
}

TensorView Executor::view(ValueId id, std::vector<std::int64_t>& dims) const {
  dims.clear();
  for (const SizeId extent : program_.values[id].dims) dims.push_back(sizes_[extent]);
  return {program_.values[id].type, dims, values_[id].data};
}

std::int64_t Executor::bytes(ValueId id) {
  try {
    return checked_bytes(program_.values[id].type, view(id, dims_).dims);
  } catch (const RunError& error) {
    rethrow_at(program_.values[id].where, error);
  }
}

void Executor::set_dims(ValueId id, std::span<const std::int64_t> dims) {
  for (std::size_t axis = 0; axis < dims.size(); ++axis) sizes_[program_.values[id].dims[axis]] = dims[axis];
}

Executor::Register Executor::take_from_heap(ValueId id, std::int64_t bytes) {
  if (bytes == 0) return {nothing()};
  try {
    Heap::Block* block = heap_.take(bytes);
    return {block->pages.data(), block};
  } catch (const std::bad_alloc&) {
    const TensorView tensor = view(id, dims_);
    throw RunError(message("cannot allocate ", bytes, " bytes for ", name_of(tensor.type), tensor.dims),
                   RunFailure::kOutOfMemory);
  }
}

void Executor::assign(ValueId id, Register contents) {
  heap_.drop(values_[id].block);
  values_[id] = contents;
}

std::string Executor::text(const bytecode::Message& message) const {
  std::string text = message.texts[0];
  for (std::size_t k = 0; k < message.sizes.size(); ++k) {
    append_text(text, sizes_[message.sizes[k]]);
    text += message.texts[k + 1];
  }
  return text;
}

// A kernel does not say which index was bad, but the extremes of its index tensors usually show it.
void Executor::refuse_index(const bytecode::RunKernel& kernel) {
  std::string report = text(kernel.bad_index);
  const auto describe = [&](const auto& indices) {
    if (indices.empty()) return;
    const auto [lowest, highest] = std::ranges::minmax(indices);
    report += message("; the indices given run from ", lowest, " to ", highest);
  };
  for (const ValueId id : kernel.indices) {
    const TensorView indices = view(id, dims_);
    if (indices.type == DType::kInt64) describe(indices.elements<std::int64_t>());
    if (indices.type == DType::kInt32) describe(indices.elements<std::int32_t>());
  }
  refuse(report);
}

}  // namespace tilewright
