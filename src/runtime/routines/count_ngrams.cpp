#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "runtime/routines/routines.h"

namespace tilewright::routines {

void count_ngrams(const RoutineCall& call) {
  const TensorView& tokens = call.inputs[0];
  const TensorView& known = call.inputs[1];
  const std::int64_t columns = call.options[0];
  const std::int64_t length = tokens.dims[1];
  const std::int64_t longest = known.dims[1];
  const auto counts = call.outputs.allocate(0, std::array{tokens.dims[0], columns}).elements<float>();
  std::ranges::fill(counts, 0);

  const auto places = std::views::iota(std::int64_t{0}, known.dims[0]);
  const auto known_at = [&](std::int64_t place) {
    return known.elements<std::int64_t>().subspan(place * longest, longest);
  };
  std::vector<std::int64_t> ngram(longest);
  const auto count_from = [&](std::int64_t row, std::int64_t start, std::int64_t step) {
    std::ranges::fill(ngram, -1);
    for (std::int64_t n = 1; n <= std::min(longest, call.options[2]) && start + (n - 1) * step < length; ++n) {
      ngram[n - 1] = tokens.elements<std::int64_t>()[row * length + start + (n - 1) * step];
      // A single token skips nothing, so it counts once.
      if (n < call.options[1] || (n == 1 && step > 1)) continue;
      const auto found = std::ranges::partition_point(
          places, [&](std::int64_t place) { return std::ranges::lexicographical_compare(known_at(place), ngram); });
      if (found == places.end() || !std::ranges::equal(known_at(*found), ngram)) continue;
      ++counts[row * columns + call.inputs[2].elements<std::int64_t>()[*found]];
    }
  };
  for (std::int64_t row = 0; row < tokens.dims[0]; ++row) {
    for (std::int64_t skip = 0; skip <= std::min(call.options[3], length); ++skip) {
      for (std::int64_t start = 0; start < length; ++start) count_from(row, start, skip + 1);
    }
  }
}

}  // namespace tilewright::routines
