// The linker holds its input and its output in memory, and so the weights twice. Where they are the last section of a
// library, as on x86, it is given an object without them, and they are copied in afterwards, a piece at a time.
#pragma once

#include "support/open_file.h"

namespace tilewright {

// `object` is a ModelObjectWriter's. In the result, its section of weights has one byte.
File without_weights(const File& object);

// `library` was linked from that result.
void add_weights(const File& object, const File& library);

}  // namespace tilewright
