// A workload as loop nests and their operands. It is analysed once, and all its schedules start from the result.
#pragma once

#include <cstdint>
#include <vector>

#include "schedules/emit/blocking.h"
#include "target/instructions.h"

namespace tilewright {

// An operand that sees two axes only as stride * position + dilation * tap.
struct Window {
  Expr position;
  Expr tap;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Expr span;  // An axis that stands for that sum.
};

// A value written over a window's span, if it sees the window's two axes in no other way.
std::optional<Expr> over_span(const Expr& value, const Window& window);

// A factor of a contraction, or what a pooling reduces.
struct Operand {
  Expr value;
  std::vector<Window> windows;
  Expr unwindowed;  // The value, written over the windows' spans.
};

// A contraction among the earlier stages, such as the scores of attention or the pointwise layer before a depthwise
// one.
struct Producer {
  Nest nest;  // Over the axes of its local.
  std::vector<Operand> operands;
  bool narrows = false;  // As Anatomy's.

  int buffer() const { return nest.destination()->id(); }
};

struct Anatomy {
  std::vector<Buffer> buffers;  // The inputs, the output, and one for each local.
  std::vector<Local> locals;    // The task's earlier stages.
  std::vector<Nest> roots;      // Its last stage. A contraction is one nest; a concatenation may be several.
  std::vector<Operand> operands;
  bool contracts = false;
  bool narrows = false;  // The form has to turn that product of floats into one of words, for the task's arithmetic.
  std::optional<Producer> producer;
  const Instruction* instruction = nullptr;  // That of its dot products, if it has any.
};

// The target's preferred instruction for the task's arithmetic or its bytes, or its preferred matrix instruction.
const Instruction* instruction_for(const Context& context, bool only_matrix = false);

// The first step of the analysis: buffers, locals, and one root over the last stage's own axes.
Anatomy laid_out(const Context& context);
// Of a nest that computes `stage`.
std::vector<Operand> operands_of(const Nest& root, const Stage& stage);
// If `reader` loads the local with constant padding, the padding is stored around it, and the reader's select goes.
void store_border(Local& local, const Expr& read, Expr& reader);

// Products of bytes are packed for `instruction`, unless that is null.
Anatomy anatomy_of(const Context& context, const Instruction* instruction);

// Those of a root's axes that work items may cut. Cutting any other would make each item compute the same locals.
Exprs axes_shared_with_locals(Exprs axes, const Nest& root, const Anatomy& anatomy);

}  // namespace tilewright
