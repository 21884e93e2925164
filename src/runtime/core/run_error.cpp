#include "runtime/core/run_error.h"

namespace tilewright {

void append_text(std::string& text, std::int64_t number) { text += std::to_string(number); }

void append_text(std::string& text, std::span<const std::int64_t> dims) {
  text += '[';
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (axis > 0) text += ',';
    append_text(text, dims[axis]);
  }
  text += ']';
}

}  // namespace tilewright
