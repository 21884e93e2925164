#include <algorithm>
#include <array>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {

void count_ngrams(const RoutineCall& call) {
  constexpr std::int64_t kWorkOfToken = 8;
  const TensorView& x = call.inputs[0];
  const auto edges = call.inputs[1].elements<std::int64_t>();
  const auto slots = call.inputs[2].elements<HashSlot>();
  const auto columns = call.inputs[3].elements<std::int64_t>();
  const std::int64_t width = call.options[0];
  const std::int64_t unknown = call.options[1];
  const std::int64_t shortest = call.options[2];
  const std::int64_t longest = call.options[3];
  const std::int64_t length = x.dims[1];
  const auto all_counts = call.outputs.allocate(0, std::array{x.dims[0], width}).elements<float>();

  const auto count_prefixes = [&](std::span<const std::int64_t> tokens, std::int64_t step, std::span<float> counts) {
    HashSlot node = -1;
    for (std::int64_t n = 1; n <= longest && (n - 1) * step < std::ssize(tokens); ++n) {
      const std::int64_t token = tokens[(n - 1) * step];
      if (token == unknown) return;
      const std::int64_t edge = trie_edge(node, token);
      node = find_slot(slots, edge, [&](HashSlot other) { return edges[other] == edge; });
      if (node == kEmptySlot) return;
      // A single token skips nothing, so it counts once.
      if (n >= shortest && (n > 1 || step == 1) && columns[node] >= 0) ++counts[columns[node]];
    }
  };
  share_if_large(call.pool, x.dims[0], x.size() * kWorkOfToken, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      const auto tokens = x.elements<std::int64_t>().subspan(row * length, length);
      const auto counts = all_counts.subspan(row * width, width);
      std::ranges::fill(counts, 0);
      for (std::int64_t skip = 0; skip <= std::min(call.options[4], length); ++skip) {
        for (std::int64_t start = 0; start < length; ++start) count_prefixes(tokens.subspan(start), skip + 1, counts);
      }
    }
  });
}

}  // namespace tilewright::routines
