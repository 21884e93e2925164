#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "runtime/routines/ranking.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

std::vector<std::uint64_t> sort_keys(const TensorView& x, const StringTable& strings) {
  std::vector<std::uint64_t> keys(x.size());
  if (x.type != DType::kString) {
    with_number_type(x.type,
                     [&]<typename T>(T) { std::ranges::transform(x.elements<T>(), keys.begin(), sort_key<T>); });
    return keys;
  }
  const auto handles = x.elements<StringHandle>();
  const auto text = [&](StringHandle handle) -> const std::string& { return strings.text(handle); };
  std::vector<StringHandle> sorted(handles.begin(), handles.end());
  std::ranges::sort(sorted, {}, text);
  std::ranges::transform(handles, keys.begin(), [&](StringHandle handle) {
    return std::ranges::lower_bound(sorted, text(handle), {}, text) - sorted.begin();
  });
  return keys;
}

}  // namespace

void unique_rows(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const std::vector<std::uint64_t> keys = sort_keys(x, call.strings);
  const auto precedes = [&, width = x.dims[1]](std::int64_t a, std::int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };
  std::vector<std::int64_t> order(x.dims[0]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, precedes);

  std::vector<std::span<const std::int64_t>> groups;
  for (auto first = order.begin(); first != order.end(); first += std::ssize(groups.back())) {
    groups.emplace_back(first,
                        std::find_if(first, order.end(), [&](std::int64_t row) { return precedes(*first, row); }));
  }
  if (call.options[0] == 0) std::ranges::sort(groups, {}, [](const auto& group) { return group.front(); });

  const std::array<std::int64_t, 1> count{std::ssize(groups)};
  const auto firsts = call.outputs.allocate(0, count).elements<std::int64_t>();
  const auto inverse = call.outputs.allocate(1, x.dims.first(1)).elements<std::int64_t>();
  const auto counts = call.outputs.allocate(2, count).elements<std::int64_t>();
  for (std::int64_t group = 0; group < count[0]; ++group) {
    firsts[group] = groups[group].front();
    counts[group] = std::ssize(groups[group]);
    for (const std::int64_t row : groups[group]) inverse[row] = group;
  }
}

}  // namespace tilewright::routines
