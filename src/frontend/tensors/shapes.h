// Shapes and sizes as users type them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/rewrite.h"
#include "support/array.h"
#include "tilewright/error.h"

namespace tilewright {

using NamedShapes = std::map<std::string, Dims>;

// Each text reads like "x:1x3x224x224 m:[1,128]". A name may hold colons, and "s:[]" is a scalar. Messages name
// `option`.
NamedShapes parse_shapes(const std::vector<std::string>& texts, Term option = Term::kInputShapes);

// Each text reads like "batch=1", or "batch=1,sequence=128".
SizeValues parse_dims(const std::vector<std::string>& texts, Term option = Term::kDims);

}  // namespace tilewright
