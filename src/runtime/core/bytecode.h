// The bytecode that a built library interprets to run its model: it computes sizes, allocates tensors, and calls
// kernels and routines. There are two kinds of register.
//
// A size register holds an int64, or the bits of a double. A value register holds a tensor, whose extents are size
// registers. Constant sizes are there from the start, so a model with fixed shapes is nothing but kernel calls.
// The encoding has no version, since a library holds its own runtime. But workers also read it, from the libraries of
// any tool with their version number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "runtime/core/arena.h"
#include "runtime/os/cpu_target.h"
#include "support/dtype.h"

namespace tilewright::bytecode {

using SizeId = std::uint32_t;
using ValueId = std::uint32_t;
using SizeIds = std::vector<SizeId>;
using ValueIds = std::vector<ValueId>;

// Value 0 is an empty constant. It stands for a buffer that is not used, or a default that is not there.
inline constexpr ValueId kNoValue = 0;

enum class Storage : std::uint8_t {
  kWeights,    // At `offset` in the library.
  kArena,      // Its size follows from the inputs' shapes, so it has a place before the run starts.
  kDynamic,    // Set by an instruction, or by the caller.
  kUnpacked,   // At `offset` in the unpacked weights.
  kTransient,  // At `offset` in the memory of an UnpackJob.
};

struct Value {
  DType type = DType::kUInt8;
  SizeIds dims;
  Storage storage = Storage::kDynamic;
  std::int64_t offset = 0;
  Lifetime lifetime;  // For kArena.
  std::string where;  // The node that makes it, for messages.
  auto fields(this auto& self) {
    return std::tie(self.type, self.dims, self.storage, self.offset, self.lifetime.first, self.lifetime.last,
                    self.where);
  }
};

// Text with the values of sizes in it: texts[0], sizes[0], texts[1], and so on.
struct Message {
  std::vector<std::string> texts{""};
  SizeIds sizes;
  auto fields(this auto& self) { return std::tie(self.texts, self.sizes); }
};

// As in ir/expr.h. kMath applies the MathFunction whose number is operand `c`.
enum class SizeOp : std::uint8_t {
  kCast,
  kSelect,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kFloorDiv,
  kFloorMod,
  kMin,
  kMax,
  kEq,
  kLt,
  kLe,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kSqrt,
  kFloor,
  kCeil,
  kRound,
  kMath,
};

// Arithmetic on size registers. It never fails, even on a division by zero.
struct ComputeSize {
  SizeOp op = SizeOp::kCast;
  DType type = DType::kInt64;
  DType operand_type = DType::kInt64;  // The type of `a`.
  SizeId result = 0;
  SizeId a = 0;
  SizeId b = 0;
  SizeId c = 0;
  auto fields(this auto& self) {
    return std::tie(self.op, self.type, self.operand_type, self.result, self.a, self.b, self.c);
  }
};

std::int64_t evaluate(const ComputeSize& compute, std::span<const std::int64_t> sizes);

// These two copy between a size register and a tensor of one int64 or bool.
struct ReadSize {
  ValueId from = 0;
  SizeId to = 0;
  auto fields(this auto& self) { return std::tie(self.from, self.to); }
};
struct WriteSize {
  SizeId from = 0;
  ValueId to = 0;
  auto fields(this auto& self) { return std::tie(self.from, self.to); }
};

struct Check {
  SizeId condition = 0;
  Message failure;
  auto fields(this auto& self) { return std::tie(self.condition, self.failure); }
};

struct JumpUnless {
  SizeId condition = 0;
  std::uint32_t target = 0;
  auto fields(this auto& self) { return std::tie(self.condition, self.target); }
};

struct Allocate {
  ValueId value = 0;
  std::int32_t output = -1;  // The model's output that it is, if any: the caller may then supply the memory.
  auto fields(this auto& self) { return std::tie(self.value, self.output); }
};

struct Release {
  ValueId value = 0;
  auto fields(this auto& self) { return std::tie(self.value); }
};

// Gives `to` the extents and the memory of `from`, which is not in the arena. Nothing is copied.
struct Share {
  ValueId from = 0;
  ValueId to = 0;
  auto fields(this auto& self) { return std::tie(self.from, self.to); }
};

// Copies `from` to the end of `to`, whose first extent grows by one, or by that of `from` if their ranks are equal.
struct Append {
  ValueId from = 0;
  ValueId to = 0;
  auto fields(this auto& self) { return std::tie(self.from, self.to); }
};

struct RunPhase {
  std::uint32_t function = 0;  // A position in the library's table.
  SizeId items = 0;
  SizeId scratch_bytes = 0;
  auto fields(this auto& self) { return std::tie(self.function, self.items, self.scratch_bytes); }
};

struct RunKernel {
  std::uint32_t step = 0;
  ValueIds buffers;
  ValueId output = 0;
  SizeIds sizes;
  std::vector<RunPhase> phases;
  Message bad_index;
  ValueIds indices;  // The inputs from which checked indices come.
  auto fields(this auto& self) {
    return std::tie(self.step, self.buffers, self.output, self.sizes, self.phases, self.bad_index, self.indices);
  }
};

// The routine itself allocates the outputs and sets their extents.
struct RunRoutine {
  std::uint32_t step = 0;
  std::string routine;
  std::vector<std::int64_t> options;
  ValueIds inputs;
  ValueIds outputs;
  std::string where;
  auto fields(this auto& self) {
    return std::tie(self.step, self.routine, self.options, self.inputs, self.outputs, self.where);
  }
};

// Comes before the kernel that makes the output `present` by adding rows to the input `past`. The caller may give the
// two one buffer, and `copies` becomes 0 if so, and else 1.
struct ContinueCache {
  std::uint32_t past = 0;
  std::uint32_t present = 0;
  std::uint32_t axis = 0;
  bool appends = false;  // The present is longer, so in one buffer the old rows move apart to make room.
  SizeId copies = 0;
  auto fields(this auto& self) { return std::tie(self.past, self.present, self.axis, self.appends, self.copies); }
};

using Instruction = std::variant<ComputeSize, ReadSize, WriteSize, Check, JumpUnless, Allocate, Release, Share, Append,
                                 RunKernel, RunRoutine, ContinueCache>;

// Widens and packs the weights of one step.
struct UnpackJob {
  struct Kernel {
    ValueIds buffers;
    std::vector<RunPhase> phases;
    auto fields(this auto& self) { return std::tie(self.buffers, self.phases); }
  };

  std::int64_t transient_bytes = 0;  // Zeroed memory, for what passes between its phases.
  std::vector<Kernel> kernels;
  auto fields(this auto& self) { return std::tie(self.transient_bytes, self.kernels); }
};

// Makes what the kernels read from the weights that the library stores: narrower ones, or those that its variants
// share. It runs once, for all sessions.
struct Unpacking {
  std::int64_t bytes = 0;
  std::vector<UnpackJob> jobs;
  auto fields(this auto& self) { return std::tie(self.bytes, self.jobs); }
};

// An input or an output of the model.
struct Port {
  std::string name;
  ValueId value = 0;
  std::vector<std::int64_t> shape;     // -1 where it varies.
  std::vector<std::string> dim_names;  // Empty where it is fixed or has no name.
  ValueId default_value = kNoValue;
  auto fields(this auto& self) {
    return std::tie(self.name, self.value, self.shape, self.dim_names, self.default_value);
  }
};

// As "float32[batch,3,224,224]".
std::string type_text(const Port& port, DType type);

// Describes a kernel or routine call, for profiles.
struct StepInfo {
  std::string label;
  std::string node;
  std::string workload;
  double operations = 0;
  double bytes = 0;
  auto fields(this auto& self) { return std::tie(self.label, self.node, self.workload, self.operations, self.bytes); }
};

struct About {
  std::string name;
  std::string model_hash;
  std::string tool_version;
  std::string target;
  std::vector<std::string> cpu_features;
  std::int32_t threads = 1;
  std::vector<std::pair<std::string, std::string>> metadata;
  auto fields(this auto& self) {
    return std::tie(self.name, self.model_hash, self.tool_version, self.target, self.cpu_features, self.threads,
                    self.metadata);
  }
};

struct Program {
  About about;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::int64_t> sizes;  // The registers' first contents.
  std::vector<Value> values;
  std::vector<std::string> strings;  // String constants, indexed by handle.
  // Checks the inputs' shapes, and works out the sizes that follow from them. Runs only when those shapes change.
  std::vector<Instruction> prologue;
  std::vector<Instruction> body;
  std::vector<StepInfo> steps;
  std::vector<std::pair<std::string, SizeId>> symbols;
  Unpacking unpacking;  // Last, because stored libraries may end before it.
  auto fields(this auto& self) {
    return std::tie(self.about, self.inputs, self.outputs, self.sizes, self.values, self.strings, self.prologue,
                    self.body, self.steps, self.symbols, self.unpacking);
  }
};

// The routine of each RunRoutine in the body, in order.
std::vector<std::string_view> routine_calls(const Program& program);

struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  auto fields(this auto& self) { return std::tie(self.begin, self.end); }
};

// The model for one target (see variants.h). All variants of a library share its weights and its tables.
struct Variant {
  CpuTarget target;
  std::uint32_t first_phase = 0;  // This and the next are where its entries start in those tables.
  std::uint32_t first_routine = 0;
  std::vector<ByteRange> hot_weights;  // Those that every run reads, in order.
  std::string program;                 // Encoded, so that only the chosen one is ever decoded.
  auto fields(this auto& self) {
    auto& cpu = self.target;
    return std::tie(cpu.triple, cpu.cpu, cpu.features, cpu.vector_bytes, cpu.vector_registers, cpu.l1_bytes,
                    cpu.l2_bytes, cpu.l3_bytes, cpu.threads, self.first_phase, self.first_routine, self.hot_weights,
                    self.program);
  }
};

std::string encode(const Program& program);
Program decode(const std::byte* encoded);
Program program_of(const Variant& variant);

// All of a library's bytecode.
std::string encode(const std::vector<Variant>& variants);
// Empty for a stored library that has a bare Program instead.
std::vector<Variant> decode_variants(const std::byte* encoded);

}  // namespace tilewright::bytecode
