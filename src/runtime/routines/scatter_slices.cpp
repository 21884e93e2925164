#include "runtime/routines/updates.h"

namespace tilewright::routines {

void scatter_slices(const RoutineCall& call) {
  const TensorView result = copy_of_data(call);
  const TensorView& indices = call.inputs[1];
  const Update apply = update_for(static_cast<Combination>(call.options[0]), result.type);
  const auto indexed = result.dims.first(indices.dims.back());
  const std::int64_t slices = count_of(indices.dims.first(indices.dims.size() - 1));
  const std::int64_t length = count_of(result.dims.subspan(indexed.size()));
  const std::int64_t bytes = length * bytes_of(result.type);
  const auto places = call.outputs.allocate(1, std::span(&slices, 1)).elements<std::int64_t>();
  const std::int64_t* index = indices.elements<std::int64_t>().data();
  for (std::int64_t& place : places) {
    std::int64_t to = 0;
    for (const std::int64_t extent : indexed) to = to * extent + position_in(*index++, extent);
    place = to;
  }
  if (length == 0) return;
  // Each thread owns a range of the result, so updates of one place keep their order. All read every place, which
  // only long slices repay.
  constexpr std::int64_t kShortestShared = 64;
  const std::int64_t parts = length < kShortestShared ? 1 : call.pool.threads();
  share_if_large(call.pool, parts, slices * length, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * count_of(indexed) / parts;
    const std::int64_t past = end * count_of(indexed) / parts;
    for (std::int64_t slice = 0; slice < slices; ++slice) {
      if (places[slice] >= first && places[slice] < past)
        apply(result.data + places[slice] * bytes, call.inputs[2].data + slice * bytes, length);
    }
  });
}

}  // namespace tilewright::routines
