#include "measure/worker/dot_loops.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/os/cpu_features.h"

namespace tilewright {
namespace {

// A step adds to one sum in each of the registers 0 to 13, which the assembler calls \sum in turn. Registers 14 and 15
// are the factors. No instruction's time depends on its values, so they are left as they are.
constexpr std::int64_t kSums = 14;
#define FOR_EACH_SUM(instruction) ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction "\n.endr\n"
#define REGISTERS(r) \
  r "0", r "1", r "2", r "3", r "4", r "5", r "6", r "7", r "8", r "9", r "10", r "11", r "12", r "13", r "14", r "15"

struct Candidate {
  std::string_view factors;
  std::string_view feature;  // Empty if every CPU has the instruction.
  int vector_bytes;
  DotLoop loop;
};

// The fastest come first.
#ifdef __x86_64__
#define LOOP(instruction, ending)                                                                                    \
  [](std::int64_t steps) {                                                                                           \
    asm volatile("1:\n" FOR_EACH_SUM(instruction) "dec %0\n jnz 1b\n" ending : "+r"(steps)::"cc", REGISTERS("xmm")); \
  }
#define DOT(name, r) LOOP(name " %%" r "14, %%" r "15, %%" r "\\sum", "vzeroupper")
#define MULTIPLY_AND_ADD(r) \
  LOOP("vpmaddwd %%" r "15, %%" r "15, %%" r "14\n vpaddd %%" r "14, %%" r "\\sum, %%" r "\\sum", "vzeroupper")
#define SSE_MULTIPLY_AND_ADD LOOP("movdqa %%xmm15, %%xmm14\n pmaddwd %%xmm15, %%xmm14\n paddd %%xmm14, %%xmm\\sum", "")

// What ldtilecfg reads: eight tiles of 16 rows of 64 bytes.
struct alignas(64) TileShapes {
  std::array<std::uint8_t, 16> palette{1};
  std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<std::uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr TileShapes kWholeTiles;
constexpr std::int64_t kTileSums = 4;
#define TILE_PRODUCT(name)                                                            \
  [](std::int64_t steps) {                                                            \
    asm volatile("ldtilecfg %1\n1:\n.irp sum,0,1,2,3\n" name                          \
                 " %%tmm6, %%tmm7, %%tmm\\sum\n.endr\n dec %0\n jnz 1b\n tilerelease" \
                 : "+r"(steps)                                                        \
                 : "m"(kWholeTiles)                                                   \
                 : "cc");                                                             \
  }

constexpr auto kCandidates = std::to_array<Candidate>({
    {"int8", "avx512vnni", 64, {DOT("vpdpbusd", "zmm"), kSums * 64}},
    {"int8", "avx512vnni", 32, {DOT("vpdpbusd", "ymm"), kSums * 32}},
    {"int8", "avxvnni", 32, {DOT("%{vex%} vpdpbusd", "ymm"), kSums * 32}},
    {"bfloat16", "avx512bf16", 64, {DOT("vdpbf16ps", "zmm"), kSums * 32}},
    {"bfloat16", "avx512bf16", 32, {DOT("vdpbf16ps", "ymm"), kSums * 16}},
    {"int16", "avx512vnni", 64, {DOT("vpdpwssd", "zmm"), kSums * 32}},
    {"int16", "avx512bw", 64, {MULTIPLY_AND_ADD("zmm"), kSums * 32}},
    {"int16", "avx512vnni", 32, {DOT("vpdpwssd", "ymm"), kSums * 16}},
    {"int16", "avxvnni", 32, {DOT("%{vex%} vpdpwssd", "ymm"), kSums * 16}},
    {"int16", "avx2", 32, {MULTIPLY_AND_ADD("ymm"), kSums * 16}},
    {"int16", "", 16, {SSE_MULTIPLY_AND_ADD, kSums * 8}},
    {"int8-amx", "amx-int8", 16, {TILE_PRODUCT("tdpbssd"), kTileSums * 16 * 16 * 64}},
    {"bfloat16-amx", "amx-bf16", 16, {TILE_PRODUCT("tdpbf16ps"), kTileSums * 16 * 16 * 32}},
});
#else
#define DOT(extension, name, sums, factors)                                                                           \
  [](std::int64_t steps) {                                                                                            \
    asm volatile(".arch armv8.2-a+" extension "\n1:\n" FOR_EACH_SUM(name " v\\sum\\()." sums ", v14." factors         \
                                                                         ", v15." factors) "subs %0, %0, 1\n b.ne 1b" \
                 : "+r"(steps)::"cc", REGISTERS("v"));                                                                \
  }

constexpr auto kCandidates = std::to_array<Candidate>({
    {"int8", "i8mm", 16, {DOT("i8mm", "smmla", "4s", "16b"), kSums * 32}},
    {"int8", "dotprod", 16, {DOT("dotprod", "sdot", "4s", "16b"), kSums * 16}},
    {"bfloat16", "bf16", 16, {DOT("bf16", "bfmmla", "4s", "8h"), kSums * 16}},
    {"float16", "fullfp16", 16, {DOT("fp16", "fmla", "8h", "8h"), kSums * 8}},
});
#endif

}  // namespace

const DotLoop* dot_loop_for(std::string_view factors, const CpuTarget& target) {
  for (const auto& [kind, feature, vector_bytes, loop] : kCandidates) {
    const bool can_run = feature.empty() || (std::ranges::contains(target.features, feature) && cpu_has(feature));
    if (kind == factors && vector_bytes <= target.vector_bytes && can_run) return &loop;
  }
  return nullptr;
}

}  // namespace tilewright
