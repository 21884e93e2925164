#include <algorithm>
#include <vector>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {

void join_sequence(const RoutineCall& call) {
  const TensorView& shapes = call.inputs[1];
  const std::int64_t count = shapes.dims[0];
  const std::int64_t axis = call.options[0];
  const bool is_new = call.options[1] != 0;
  if (count == 0) refuse("its sequence is empty");
  const auto shape_of = [&](std::int64_t item) {
    return shapes.elements<const std::int64_t>().subspan(item * shapes.dims[1], shapes.dims[1]);
  };
  std::vector<std::int64_t> dims(shape_of(0).begin(), shape_of(0).end());
  for (std::int64_t item = 1; item < count; ++item) {
    for (std::int64_t other = 0; other < std::ssize(dims); ++other) {
      if (other == axis && !is_new) {
        dims[axis] += shape_of(item)[axis];
      } else if (dims[other] != shape_of(item)[other]) {
        refuse("cannot join the shapes ", shape_of(0), " and ", shape_of(item), " along axis ", axis);
      }
    }
  }
  if (is_new) dims.insert(dims.begin() + axis, count);

  const TensorView result = call.outputs.allocate(0, dims);
  const AroundAxis around(dims, axis);
  const std::int64_t slice = around.inner * bytes_of(result.type);
  const std::byte* from = call.inputs[0].data;
  for (std::int64_t item = 0, start = 0; item < count; ++item) {
    const std::int64_t length = is_new ? 1 : shape_of(item)[axis];
    for (std::int64_t outer = 0; outer < around.outer; ++outer, from += length * slice) {
      std::copy_n(from, length * slice, result.data + (outer * around.length + start) * slice);
    }
    start += length;
  }
}

}  // namespace tilewright::routines
