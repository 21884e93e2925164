// The one comparison of outputs, for verification, the nightly job and the tuner.
#pragma once

#include <vector>

#include "support/named_arrays.h"
#include "tilewright/verification.h"

namespace tilewright {

// For each element, whether it need only agree in being a NaN or an infinity. Empty if all are judged.
using Excused = std::vector<bool>;

Comparison compare(const NamedArray& actual, const Array& expected, const Tolerance& tolerance,
                   const Excused& excused = {});

// As "float32[1,1000]".
std::string type_text(const Array& array);

}  // namespace tilewright
