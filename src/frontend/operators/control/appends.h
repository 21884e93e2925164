// A Loop that only appends to a sequence need not carry it: the items of its iterations are joined as they come.
#pragma once

#include "frontend/onnx/model.h"

namespace tilewright::frontend {

// Whether that output of the body is that input with items appended, and nothing else looks at the sequence.
bool only_appends(const GraphDef& body, std::size_t input, std::size_t output);

}  // namespace tilewright::frontend
