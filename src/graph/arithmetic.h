// The arithmetics in which a layer may compute. All but float32 trade accuracy for speed, so only an error budget
// admits them. A task still says what it computes in floats; its arithmetic says how closely its kernels follow that.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "support/dtype.h"

namespace tilewright {

struct Arithmetic {
  std::string_view name;            // Logs store it.
  DType factors = DType::kFloat32;  // What its products multiply. See schedules/arithmetic/formats.h.
  DType weights = DType::kFloat32;  // How float weights are stored, where that is not as the factors.
  // The side of the patches whose transforms it narrows, or zero for plain sums. Transforms magnify rounding errors,
  // so the side is no decision of a schedule here. Thus no schedule changes an arithmetic's error.
  std::int64_t patch = 0;
  // How far one layer may be from its formula, as a share of its largest output, before it counts as wrong.
  double tolerance = 0;
  bool uses_tile_registers = false;  // See schedules/instructions/tile_products.h.
  // The tests only emulate its instructions. So a layer gets it only after a worker has checked its kernel.
  bool needs_trial = false;
  // Only a product of packed weights can have it. Codes that the model stored are kept, whatever `weights` says.
  bool is_for_packed_weights = false;

  bool is_float32() const { return tolerance == 0; }
  bool narrows_factors() const { return factors != DType::kFloat32; }
  bool narrows_weights_alone() const { return weights != DType::kFloat32 && !narrows_factors(); }
};

// Every row after the first also takes the cheaper functions of graph/narrow/functions.h.
inline constexpr auto kArithmetics = std::to_array<Arithmetic>({
    {.name = "float32"},
    {.name = "fast-functions", .tolerance = 2e-3},
    {.name = "int16", .factors = DType::kInt16, .tolerance = 4e-3},
    {.name = "int16-winograd2", .factors = DType::kInt16, .patch = 2, .tolerance = 4e-3},
    {.name = "int16-winograd3", .factors = DType::kInt16, .patch = 3, .tolerance = 1e-2},
    {.name = "int16-winograd4", .factors = DType::kInt16, .patch = 4, .tolerance = 2e-2},
    {.name = "bfloat16", .factors = DType::kBFloat16, .tolerance = 2e-2},
    {.name = "bfloat16-amx",
     .factors = DType::kBFloat16,
     .tolerance = 2e-2,
     .uses_tile_registers = true,
     .needs_trial = true},
    {.name = "float16", .factors = DType::kFloat16, .tolerance = 3e-2},
    {.name = "int8", .factors = DType::kInt8, .tolerance = 5e-2},
    {.name = "int8-winograd2", .factors = DType::kInt8, .patch = 2, .tolerance = 1e-1},
    {.name = "int8-winograd3", .factors = DType::kInt8, .patch = 3, .tolerance = 2e-1},
    {.name = "int8-winograd4", .factors = DType::kInt8, .patch = 4, .tolerance = 3e-1},
    {.name = "int8-amx", .factors = DType::kInt8, .tolerance = 5e-2, .uses_tile_registers = true, .needs_trial = true},
    {.name = "weights16", .weights = DType::kInt16, .tolerance = 2e-3},
    {.name = "weights8", .weights = DType::kInt8, .tolerance = 5e-2},
    {.name = "weights4", .weights = DType::kInt4, .tolerance = 3e-1, .is_for_packed_weights = true},
    {.name = "int8-blocks",
     .factors = DType::kInt8,
     .weights = DType::kInt8,
     .tolerance = 5e-2,
     .is_for_packed_weights = true},
    {.name = "int4-blocks",
     .factors = DType::kInt8,
     .weights = DType::kInt4,
     .tolerance = 3e-1,
     .is_for_packed_weights = true},
});

inline constexpr const Arithmetic& kFloat32Arithmetic = kArithmetics.front();
// What a model allows with `accuracy_level=4`: the only arithmetic besides float32 that needs no budget.
inline constexpr const Arithmetic& kByteBlocksArithmetic =
    *std::ranges::find(kArithmetics, "int8-blocks", &Arithmetic::name);

// Null for an unknown name.
inline const Arithmetic* find_arithmetic(std::string_view name) {
  const auto* found = std::ranges::find(kArithmetics, name, &Arithmetic::name);
  return found == kArithmetics.end() ? nullptr : found;
}

}  // namespace tilewright
