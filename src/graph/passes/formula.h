// Folding makes the weights of a float16 or a quantised model two to eight times as large. A formula remembers how, so
// that a library can store what the model stored.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace tilewright {

// Every target computes it to the same bits as the reference interpreter.
struct Formula {
  Stage stage;  // Its loads number the sources.
  std::vector<Array> sources;
};

// For a stage that loads only constants. Null unless it is large, and follows cheaply from narrow ones.
std::shared_ptr<const Formula> formula_of(const Graph& graph, const Stage& stage);

// Whether that 16-bit type holds every one of these float32 numbers.
bool fits_exactly(const Array& floats, DType half);

// Gives the bytes of a large constant from half as many, if its floats fit in 16 bits or its bytes in 4.
std::optional<Formula> compact_formula(const Array& constant);

// Whether the largest of these holds numbers of fewer than 32 bits.
bool is_mostly_narrow(std::span<const Array> arrays);

}  // namespace tilewright
