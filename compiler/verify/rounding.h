// Whether rounding alone explains why a quantised or 16-bit model misses the default tolerance.
//
// Two right implementations of such a model differ. A last bit decides to which side a quantiser rounds, and some
// runtimes round to 16 bits after each operator. So the model is built with its roundings changed in those ways, and
// what that does to its outputs is the measure for the miss.
#pragma once

#include <optional>

#include "compiler/compilation.h"
#include "compiler/verify/data_sets.h"

namespace tilewright {

// Says in the graph's metadata how the model rounds, if it does. `graph` is as imported.
void mark_rounding(Graph& graph);

// Nothing if the library passes, or if it is further off than rounding could take it.
std::optional<RoundingAdvice> advice_on_rounding(Compilation& compilation, const Library& library,
                                                 const std::vector<DataSet>& sets, const Tolerance& tolerance);

}  // namespace tilewright
