#include "runtime/routines/updates.h"

namespace tilewright::routines {

void scatter_slices(const RoutineCall& call) {
  const TensorView result = copy_of_data(call);
  const TensorView& indices = call.inputs[1];
  const Update apply = update_for(static_cast<Combination>(call.options[0]), result.type);
  const std::int64_t depth = indices.dims.back();
  const std::int64_t slices = count_of(indices.dims.first(indices.dims.size() - 1));
  const std::int64_t length = count_of(result.dims.subspan(depth));
  const std::int64_t bytes = length * bytes_of(result.type);
  const std::int64_t* index = indices.elements<std::int64_t>().data();
  for (std::int64_t slice = 0; slice < slices; ++slice) {
    std::int64_t to = 0;
    for (const std::int64_t extent : result.dims.first(depth)) to = to * extent + position_in(*index++, extent);
    if (length > 0) apply(result.data + to * bytes, call.inputs[2].data + slice * bytes, length);
  }
}

}  // namespace tilewright::routines
