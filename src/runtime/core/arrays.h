// Lets the compiler call routines on Arrays. Built libraries do not contain this.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/core/string_table.h"
#include "runtime/routines/draws.h"
#include "support/array.h"

namespace tilewright {

// Strings as int64 handles. An array of any other type is returned as it is.
Array to_handles(const Array& array, StringTable& strings);
Array from_handles(const Array& handles, const StringTable& strings);

// Runs a routine (see routine.h). Strings are real strings on both sides. Throws RunError if it refuses the data.
std::vector<Array> call_routine(std::string_view name, std::span<const std::int64_t> options,
                                std::span<const Array> inputs, std::span<const DType> output_types, Draws& draws);

}  // namespace tilewright
