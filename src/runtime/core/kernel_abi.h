// The contract between generated code and whatever calls it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// Kernels follow Linux's calling convention on Windows too, so that one image serves both.
#ifdef _WIN32
#define TILEWRIGHT_KERNEL_ABI __attribute__((sysv_abi))
#else
#define TILEWRIGHT_KERNEL_ABI
#endif

namespace tilewright {

// Kernels import nothing, so they call these through a table: all in float64, and fmod in float32 too.
enum class MathFunction : std::uint8_t {
  kExp,
  kErf,
  kTanh,
  kLog,
  kLog1p,
  kPow,
  kFmod,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
};

inline constexpr std::size_t kMathFunctionCount = static_cast<std::size_t>(MathFunction::kAtanh) + 1;

// A function of one argument ignores the second.
using MathTable = std::array<double(TILEWRIGHT_KERNEL_ABI*)(double, double), kMathFunctionCount>;
const MathTable& math_table();

enum class KernelStatus : std::int32_t { kOk = 0, kIndexOutOfRange = 1 };

// Runs the work items [begin, end) of one phase. Items are independent: any thread may run any of them, in any order.
// `buffers` follows Kernel::buffers, and `scratch` is the calling thread's own, aligned to a cache line. Buffers need
// only their element's alignment, and an empty one must still point at 64 readable bytes.
using PhaseFunction = KernelStatus(TILEWRIGHT_KERNEL_ABI*)(void* const* buffers, const std::int64_t* sizes,
                                                           void* scratch, std::int64_t begin, std::int64_t end,
                                                           const MathTable* math);

}  // namespace tilewright
