#include "runtime/routines/updates.h"
#include "support/arithmetic.h"

namespace tilewright::routines {
namespace {

// Some neighbouring lines along the axis. `x` and `y` point at their first elements in the order of accumulating.
struct Lines {
  std::int64_t count;
  std::int64_t length;
  std::int64_t step;
  bool is_exclusive;
};

template <Combination How, typename T>
void accumulate_lines(const T* x, T* y, const Lines& lines) {
  const auto [count, length, step, is_exclusive] = lines;
  for (std::int64_t i = 0; i < count; ++i) y[i] = is_exclusive ? T{How == Combination::kMultiply} : x[i];
  const T* terms = is_exclusive ? x : x + step;
  if (count == 1) {
    T total = y[0];
    for (std::int64_t done = 1; done < length; ++done)
      y[done * step] = total = combined<How>(total, terms[(done - 1) * step]);
    return;
  }
  for (std::int64_t done = 1; done < length; ++done, y += step, terms += step)
    std::transform(y, y + count, terms, y + step, [](T total, T term) { return combined<How>(total, term); });
}

template <typename T>
auto accumulator_for(Combination how) {
  if constexpr (std::same_as<T, double>) {
    if (how == Combination::kLogAddExp) return &accumulate_lines<Combination::kLogAddExp, T>;
  }
  return how == Combination::kAdd ? &accumulate_lines<Combination::kAdd, T>
                                  : &accumulate_lines<Combination::kMultiply, T>;
}

}  // namespace

void accumulate(const RoutineCall& call) {
  constexpr std::int64_t kFewestLinesInItem = 256;  // At every step, neighbouring items write to one cache line.
  const TensorView& x = call.inputs[0];
  const TensorView y = call.outputs.allocate(0, x.dims);
  const AroundAxis around(x.dims, call.inputs[1].elements<std::int64_t>()[0]);
  if (x.size() == 0) return;
  const bool is_reversed = call.options[2] != 0;
  const std::int64_t width =
      round_up(ceil_div(around.inner, ceil_div(call.pool.threads(), around.outer)), kFewestLinesInItem);
  const std::int64_t bands = ceil_div(around.inner, width);
  with_number_type(x.type, [&]<typename T>(T) {
    const auto run = accumulator_for<T>(static_cast<Combination>(call.options[0]));
    share_if_large(call.pool, around.outer * bands, x.size(), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t item = begin; item < end; ++item) {
        const std::int64_t first = item % bands * width;
        const std::int64_t start =
            (item / bands * around.length + (is_reversed ? around.length - 1 : 0)) * around.inner + first;
        run(x.elements<T>().data() + start, y.elements<T>().data() + start,
            {std::min(width, around.inner - first), around.length, is_reversed ? -around.inner : around.inner,
             call.options[1] != 0});
      }
    });
  });
}

}  // namespace tilewright::routines
