// What the importer refuses at once. Each limit is far above any real model's needs.
#pragma once

#include <cstdint>
#include <string>

#include "ir/stage.h"
#include "support/array.h"

namespace tilewright::frontend {

inline constexpr std::int64_t kMostTensorBytes = std::int64_t{64} << 30;
inline constexpr std::int64_t kMostNodes = 1'000'000;  // Counting those of a function anew at each call.
inline constexpr int kDeepestNesting = 30;             // Of subgraphs and function calls together.
inline constexpr std::int64_t kLongestList = 65'536;   // Of a tensor that holds a shape, axes or the like.

// Each rank or length that only run time knows is compiled for each of its values, up to this.
inline constexpr std::int64_t kHighestLateRank = 8;

// Throws InputError if such a tensor is too large, or has a negative extent. `what` names it.
void check_tensor_size(const std::string& what, DType type, const Dims& dims);
// Counts symbolic extents as 1.
void check_tensor_size(const std::string& what, const TensorType& type);

}  // namespace tilewright::frontend
