// Case splits. A kernel has one rank for each tensor, but a model may leave a rank to run time: through an If, a
// Squeeze without axes, or a shape of open length. A lowering that needs to know asks its Node to choose among the few
// possible cases, and the importer lowers it once for each (see importer_cases.cpp).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/expr.h"

namespace tilewright::frontend {

struct Case {
  Expr condition;       // In terms of the node's inputs.
  std::string meaning;  // For messages, as "its input 'x' has rank 2".
};

// Thrown by Node::choose, and caught by the importer.
struct CaseSplit {
  std::vector<Case> cases;  // One holds in each run. The likeliest is first.
  // If there are two cases, and the second is that this extent is 1.
  std::optional<Expr> unit_extent;
};

}  // namespace tilewright::frontend
