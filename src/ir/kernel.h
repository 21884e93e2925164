// Loop programs: what a schedule turns a task into, and what the code generator reads.
//
// A statement is a vector statement if it mentions `lane(n)` or a variable of several lanes. Its expressions then
// hold for each lane at once.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <variant>
#include <vector>

#include "ir/dot.h"

namespace tilewright {

// Code generation makes one transposition of so many strided reads of neighbouring words.
inline constexpr int kTransposedReads = 4;

Expr lane(int count);
Expr variable(std::string name, DType type, int lanes);
Expr read(DType type, int buffer, const Expr& offset, const Expr& guard);
Expr across_lanes(Reducer reducer, const Expr& vector);

// A scalar has its value in every lane.
struct Lane {
  Expr vector;
  int number = 0;

  bool operator==(const Lane&) const = default;
};

// The vector of these lanes, or a scalar if there is one. And back.
Expr shuffle(const std::vector<Lane>& lanes);
std::vector<Lane> lanes_taken_by(const Expr& shuffle);

struct Statement;
using Statements = std::vector<Statement>;

struct For {
  Expr axis;
  Expr begin;
  Expr end;
  Statements body;
};

struct If {
  Expr condition;
  Statements then;
  Statements otherwise;
};

// Sets a variable, or gives an axis its value for the statements that follow.
struct Assign {
  Expr target;
  Expr value;
};

struct Store {
  int buffer = 0;
  Expr offset;
  Expr value;
  Expr guard = true;
};

// A hint, so the offset may be out of bounds.
struct Prefetch {
  int buffer = 0;
  Expr offset;
};

// Tile registers are numbered, and hold a square of words each. See target/tile_instructions.h.
struct ClearTile {
  int tile = 0;
};

struct MoveTile {
  enum Direction : std::uint8_t { kLoad, kStore };

  Direction direction = kLoad;
  int tile = 0;
  int buffer = 0;
  Expr offset;
  Expr stride;  // From row to row.
};

struct MultiplyTiles {
  Dot dot;
  int sums = 0;
  int first = 0;
  int second = 0;
};

struct Statement : std::variant<For, If, Assign, Store, Prefetch, ClearTile, MoveTile, MultiplyTiles> {
  using variant::variant;
};

// Appends an If, unless the condition is a constant.
void append_if(const Expr& condition, Statements body, Statements& out);

// Independent work items, one for each value of `item`. A barrier separates a phase from the next.
struct Phase {
  Expr item;
  Statements body;
  Expr scratch_bytes;                // For each thread.
  bool is_skipped_in_place = false;  // It only copies the old rows of a cache. See graph/patterns/cache_update.h.

  const Expr& item_count() const { return extent_of(item); }
};

enum class BufferRole : std::uint8_t {
  kInput,
  kOutput,
  kPacked,     // Filled once by the `prepare` phases, from constant inputs alone. Its size is a constant.
  kTemporary,  // Carries values from one `run` phase to a later one.
  kScratch,    // A part of the thread's scratch memory. Its entry in the table of pointers is not read.
};

struct Buffer {
  BufferRole role = BufferRole::kInput;
  DType type = DType::kFloat32;
  Expr elements;
  Expr scratch_offset;   // In bytes.
  bool is_cold = false;  // A packed buffer that ordinary data never needs, so that its pages can stay on disk.
};

struct Kernel {
  std::vector<Buffer> buffers;  // The task's inputs, its output, then the kernel's own.
  Exprs sizes;                  // The size symbols, in the order in which phases take their values.
  std::vector<Phase> prepare;   // Run at build time. They use no sizes.
  std::vector<Phase> run;
};

// For each buffer, whether any of the phases touches it. A constant that `run` does not touch need not be shipped.
std::vector<bool> buffers_used(const Kernel& kernel, const std::vector<Phase>& phases);

// The subexpressions of one kind. Those that several statements share are repeated.
Exprs collect(const Statements& statements, Op kind);
// The dot product of each MultiplyTiles.
std::vector<Dot> dots_of_tiles(const Statements& statements);

// Throws InternalError unless every axis, variable, size and buffer is defined where it is used.
void verify(const Kernel& kernel);

// Equal for kernels that give the same code.
std::uint64_t fingerprint(const Kernel& kernel);

std::ostream& operator<<(std::ostream& out, const Kernel& kernel);

}  // namespace tilewright
