#include "runtime/routines/updates.h"

namespace tilewright::routines {
namespace {

template <Combination How, typename T>
void accumulate_rows(const T* x, T* y, const AroundAxis& around, bool is_exclusive, bool is_reversed) {
  const std::int64_t step = is_reversed ? -around.inner : around.inner;
  for (std::int64_t outer = 0; outer < around.outer; ++outer) {
    std::int64_t row = (outer * around.length + (is_reversed ? around.length - 1 : 0)) * around.inner;
    for (std::int64_t i = row; i < row + around.inner; ++i)
      y[i] = is_exclusive ? T{How == Combination::kMultiply} : x[i];
    for (std::int64_t done = 1; done < around.length; ++done) {
      row += step;
      for (std::int64_t i = row; i < row + around.inner; ++i) {
        y[i] = combined<How>(y[i - step], x[is_exclusive ? i - step : i]);
      }
    }
  }
}

}  // namespace

void accumulate(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const TensorView y = call.outputs.allocate(0, x.dims);
  const AroundAxis around(x.dims, call.inputs[1].elements<std::int64_t>()[0]);
  if (x.size() == 0) return;
  with_number_type(x.type, [&]<typename T>(T) {
    const auto rows = static_cast<Combination>(call.options[0]) == Combination::kAdd
                          ? accumulate_rows<Combination::kAdd, T>
                          : accumulate_rows<Combination::kMultiply, T>;
    rows(x.elements<T>().data(), y.elements<T>().data(), around, call.options[1] != 0, call.options[2] != 0);
  });
}

}  // namespace tilewright::routines
