// What a target can do in one instruction, at its full vector width.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/dot.h"
#include "runtime/os/cpu_target.h"

namespace tilewright {

struct InstructionSet {
  explicit InstructionSet(const CpuTarget& target);

  bool rounds = false;
  bool fuses_multiply_add = false;
  bool adds_beside_multiplying = false;  // Float additions have pipes of their own, as many as multiply-adds have.
  bool converts_float16 = false;
  bool multiplies_by_lane = false;  // So one load of four numbers does the work of four broadcasts.
};

// One row of the table of dot-product instructions. None of them saturates.
struct Instruction {
  std::string_view name;  // As the assembler spells it.
  Dot dot;                // Its types, packing and shape, and so its meaning.

  std::string_view architecture;
  // The CPU feature that adds little but this instruction, if any. Only a kernel that uses the instruction demands it.
  std::string_view extension;
  std::vector<std::string_view> features;  // The others that it needs.

  std::vector<std::string_view> intrinsics;  // LLVM's, for vectors of 16, 32 and 64 bytes, as far as it goes.
  bool accumulates = true;                   // Whether they take the sums so far, ahead of the two factors.
  bool takes_lane = false;                   // Whether the second factor can be one lane of a register.
  // Above 1, it gives 16-bit sums of pairs. Those of this many dot products can be added before they have to be
  // widened.
  int longest_run = 1;

  bool takes_whole_bytes() const { return dot.first != DType::kUInt4; }
  bool runs_on(const CpuTarget& target) const;
  // It takes signed bytes where the product has unsigned ones. See Dot::centred.
  bool needs_centring(const Dot& product) const { return product.first == DType::kUInt8 && dot.first == DType::kInt8; }
};

// The preferred ones come first.
std::span<const Instruction> all_instructions();

// The target's instruction for a product's types and words, whatever the product's m and n. There must be one.
const Instruction& instruction_for(const Dot& product, const CpuTarget& target);

}  // namespace tilewright
