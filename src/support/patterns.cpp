#include "support/patterns.h"

#include <cmath>

namespace tilewright {

Array as_zeros_and_ones(const Array& smooth, Rng& rng) {
  const Array array(smooth.type(), smooth.dims());
  for (std::int64_t position = array.size(); position-- > 0;) array.set_real(position, rng.chance(0.5) ? 1 : 0);
  return array;
}

Array made_sparse(const Array& smooth, Rng& rng) {
  const Array array = smooth.cloned();
  const std::int64_t width = array.dims().empty() ? 1 : array.dims().back();
  for (std::int64_t position = array.size(); position-- > 0;) {
    const double across = static_cast<double>(position % width) / static_cast<double>(width);
    if (!rng.chance(std::exp2(-2 - 8 * across))) array.set_real(position, 0);
  }
  return array;
}

Array with_outlier(const Array& smooth, double outlier, Rng& rng) {
  const Array array = smooth.cloned();
  if (array.size() > 0) array.set_real(rng.between(0, array.size() - 1), outlier);
  return array;
}

}  // namespace tilewright
