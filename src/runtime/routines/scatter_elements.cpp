#include "runtime/routines/updates.h"

namespace tilewright::routines {

void scatter_elements(const RoutineCall& call) {
  const TensorView result = copy_of_data(call);
  const TensorView& indices = call.inputs[1];
  const Update apply = update_for(static_cast<Combination>(call.options[0]), result.type);
  const std::int64_t axis = call.options[1];
  const std::int64_t bytes = bytes_of(result.type);
  const AroundAxis around(result.dims, axis);

  // A row takes in the last axes, as far as neighbours among the indices stand for neighbours in the data.
  std::int64_t row_axis = std::ssize(result.dims) - 1;
  while (row_axis > axis + 1 && indices.dims[row_axis] == result.dims[row_axis]) --row_axis;
  const std::int64_t width = count_of(indices.dims.subspan(row_axis));
  const bool runs_along_axis = row_axis == axis;
  const std::int64_t count = indices.size();
  for (std::int64_t first = 0; first < count; first += width) {
    std::int64_t base = 0;
    std::int64_t stride = count_of(result.dims.subspan(row_axis));
    for (std::int64_t outer = row_axis - 1, rest = first / width; outer >= 0; rest /= indices.dims[outer--]) {
      if (outer != axis) base += rest % indices.dims[outer] * stride;
      stride *= result.dims[outer];
    }
    const auto row = indices.elements<std::int64_t>().subspan(first, width);
    for (std::int64_t begin = 0, end = 0; begin < width; begin = end) {
      // Exporters repeat one index along whole slices.
      for (++end; !runs_along_axis && end < width && row[end] == row[begin];) ++end;
      const std::int64_t to =
          base + position_in(row[begin], around.length) * around.inner + (runs_along_axis ? 0 : begin);
      apply(result.data + to * bytes, call.inputs[2].data + (first + begin) * bytes, end - begin);
    }
  }
}

}  // namespace tilewright::routines
