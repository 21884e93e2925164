#include "target/instructions.h"

#include <algorithm>

#include "support/error.h"

namespace tilewright {
namespace {

bool has_feature(const CpuTarget& target, std::string_view feature) {
  return std::ranges::contains(target.features, feature);
}

}  // namespace

std::span<const Instruction> all_instructions() {
  using enum DType;
  static const std::vector<Instruction> kTable{
      {.name = "vpdpbusd",
       .dot = {.first = kUInt8, .second = kInt8, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 4},
       .architecture = "x86_64",
       .extension = "avx512vnni",
       .features = {"avx512vl"},
       .intrinsics = {"x86.avx512.vpdpbusd.128", "x86.avx512.vpdpbusd.256", "x86.avx512.vpdpbusd.512"}},
      {.name = "vpdpbusd",
       .dot = {.first = kUInt8, .second = kInt8, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 4},
       .architecture = "x86_64",
       .extension = "avxvnni",
       .intrinsics = {"x86.avx512.vpdpbusd.128", "x86.avx512.vpdpbusd.256"}},
      {.name = "vpdpwssd",
       .dot = {.first = kInt16, .second = kInt16, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .architecture = "x86_64",
       .extension = "avx512vnni",
       .features = {"avx512vl"},
       .intrinsics = {"x86.avx512.vpdpwssd.128", "x86.avx512.vpdpwssd.256", "x86.avx512.vpdpwssd.512"}},
      {.name = "vpdpwssd",
       .dot = {.first = kInt16, .second = kInt16, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .architecture = "x86_64",
       .extension = "avxvnni",
       .intrinsics = {"x86.avx512.vpdpwssd.128", "x86.avx512.vpdpwssd.256"}},
      {.name = "vdpbf16ps",
       .dot = {.first = kBFloat16, .second = kBFloat16, .sum = kFloat32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .architecture = "x86_64",
       .extension = "avx512bf16",
       .features = {"avx512vl"},
       .intrinsics = {"x86.avx512bf16.dpbf16ps.128", "x86.avx512bf16.dpbf16ps.256", "x86.avx512bf16.dpbf16ps.512"}},
      {.name = "vpmaddwd",
       .dot = {.first = kInt16, .second = kInt16, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .architecture = "x86_64",
       .features = {"avx512bw"},
       .intrinsics = {"x86.sse2.pmadd.wd", "x86.avx2.pmadd.wd", "x86.avx512.pmaddw.d.512"},
       .accumulates = false},
      {.name = "vpmaddwd",
       .dot = {.first = kInt16, .second = kInt16, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .architecture = "x86_64",
       .features = {"avx2"},
       .intrinsics = {"x86.sse2.pmadd.wd", "x86.avx2.pmadd.wd"},
       .accumulates = false},
      {.name = "pmaddwd",
       .dot = {.first = kInt16, .second = kInt16, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .architecture = "x86_64",
       .intrinsics = {"x86.sse2.pmadd.wd"},
       .accumulates = false},
      {.name = "vpmaddubsw",
       .dot = {.first = kUInt4, .second = kInt8, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 4},
       .architecture = "x86_64",
       .features = {"avx512bw"},
       .intrinsics = {"x86.ssse3.pmadd.ub.sw.128", "x86.avx2.pmadd.ub.sw", "x86.avx512.pmaddubs.w.512"},
       .accumulates = false,
       .longest_run = 8},
      {.name = "vpmaddubsw",
       .dot = {.first = kUInt4, .second = kInt8, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 4},
       .architecture = "x86_64",
       .features = {"avx2"},
       .intrinsics = {"x86.ssse3.pmadd.ub.sw.128", "x86.avx2.pmadd.ub.sw"},
       .accumulates = false,
       .longest_run = 8},
      {.name = "sdot",
       .dot = {.first = kInt8, .second = kInt8, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 4},
       .architecture = "aarch64",
       .extension = "dotprod",
       .intrinsics = {"aarch64.neon.sdot"},
       .takes_lane = true},
      {.name = "smmla",
       .dot = {.first = kInt8, .second = kInt8, .sum = kInt32, .word = kUInt64, .m = 2, .n = 2, .k = 8},
       .architecture = "aarch64",
       .extension = "i8mm",
       .intrinsics = {"aarch64.neon.smmla"}},
      {.name = "bfdot",
       .dot = {.first = kBFloat16, .second = kBFloat16, .sum = kFloat32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .architecture = "aarch64",
       .extension = "bf16",
       .intrinsics = {"aarch64.neon.bfdot"},
       .takes_lane = true},
      {.name = "bfmmla",
       .dot = {.first = kBFloat16, .second = kBFloat16, .sum = kFloat32, .word = kUInt64, .m = 2, .n = 2, .k = 4},
       .architecture = "aarch64",
       .extension = "bf16",
       .intrinsics = {"aarch64.neon.bfmmla"}},
      {.name = "fmla",
       .dot = {.first = kFloat16, .second = kFloat16, .sum = kFloat16, .word = kUInt16, .m = 1, .n = 1, .k = 1},
       .architecture = "aarch64",
       .extension = "fullfp16",
       .intrinsics = {"fma"},
       .takes_lane = true},
  };
  return kTable;
}

bool Instruction::runs_on(const CpuTarget& target) const {
  const auto has = [&](std::string_view feature) { return has_feature(target, feature); };
  return target.triple.starts_with(architecture) && target.vector_bytes <= 8 << intrinsics.size() &&
         (extension.empty() || has(extension)) && std::ranges::all_of(features, has);
}

const Instruction& instruction_for(const Dot& product, const CpuTarget& target) {
  for (const Instruction& row : all_instructions()) {
    const Dot& dot = row.dot;
    const bool takes_first = dot.first == product.first || row.needs_centring(product);
    if (takes_first && dot.second == product.second && dot.sum == product.sum && dot.k == product.k &&
        row.runs_on(target))
      return row;
  }
  throw InternalError("the target has no instruction for a dot product");
}

InstructionSet::InstructionSet(const CpuTarget& target) {
  const auto has = [&](std::string_view feature) { return has_feature(target, feature); };
  if (has("neon")) {
    rounds = fuses_multiply_add = converts_float16 = multiplies_by_lane = true;
    return;
  }
  rounds = has("sse4.2") || has("avx");
  fuses_multiply_add = has("fma");
  adds_beside_multiplying = target.cpu.starts_with("znver");
  converts_float16 = has("f16c");
}

}  // namespace tilewright
