// Making a trial's inputs, and judging its output.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "measure/worker/protocol.h"
#include "support/array.h"

namespace tilewright {

// The same elements for the same operand, in the tuner and in any worker.
void generate(const RandomInput& operand, const Array& elements);

// Sets each element to the complement of its expected bits, so that one that a kernel fails to write is noticed.
void poison(const Array& output, const Array& expected);

// Gives the elements that are still poisoned their expected values, so that only the others are judged.
void fill_unwritten(const Array& output, const Array& expected);

double largest_finite_magnitude(const Array& array);

struct Allowance {
  double error = 0;  // For floats. Other types must be equal.
  std::int64_t outliers = 0;
};

// How a poisoned output is wrong, if it is. NaN matches NaN. Messages name elements by `offsets`, if those are given.
std::optional<std::string> find_difference(const Array& actual, const Array& expected, const Allowance& allowance,
                                           std::span<const std::int64_t> offsets = {});

}  // namespace tilewright
