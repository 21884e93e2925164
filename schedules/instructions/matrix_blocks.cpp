#include "schedules/instructions/matrix_blocks.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "ir/rewrite.h"

namespace tilewright {
namespace {

// The position of `value`, which is appended if it is new.
template <typename T>
int intern(const T& value, std::vector<T>& known) {
  const auto position = std::ranges::find(known, value) - known.begin();
  if (position == std::ssize(known)) known.push_back(value);
  return static_cast<int>(position);
}

// A short last group repeats its last word.
Expr group_of(const std::vector<Lane>& words, int group, int size) {
  std::vector<Lane> members;
  for (int i = 0; i < size; ++i) members.push_back(words[std::min<std::size_t>(group * size + i, words.size() - 1)]);
  return shuffle(members);
}

}  // namespace

MatrixBlocks::MatrixBlocks(const Exprs& terms, const Exprs& sums, const Dot& shape) {
  const bool is_centred = is_centred_dot(terms.front());
  std::array<std::vector<Lane>, 2> words;   // The distinct ones of each factor.
  std::vector<std::pair<int, int>> blocks;  // Each is a group of m words times a group of n.
  for (const auto& [term, sum] : std::views::zip(terms, sums)) {
    const Expr& product = is_centred ? term[0] : term;
    std::vector<Place>& places = places_.emplace_back();
    for (int number = 0; number < sum->lanes(); ++number) {
      const auto position = [&](std::size_t factor) {
        return intern(Lane{product[factor], depends_on(product[factor], lane(1)) ? number : 0}, words[factor]);
      };
      const int row = position(0);
      const int column = position(1);
      const auto block = static_cast<std::size_t>(intern(std::pair(row / shape.m, column / shape.n), blocks));
      places.push_back({block, row % shape.m * shape.n + column % shape.n});
    }
  }

  Dot dot = dot_of(*(is_centred ? terms.front()[0] : terms.front()));
  dot.m = shape.m;
  dot.n = shape.n;
  for (const auto& [rows, columns] : blocks) {
    const Expr first = group_of(words[0], rows, dot.m);
    const Expr second = group_of(words[1], columns, dot.n);
    products_.push_back(is_centred ? dot.centred(first, second) : dot(first, second));
  }
}

Exprs MatrixBlocks::unpack(const Exprs& blocks) const {
  Exprs values;
  for (const std::vector<Place>& places : places_) {
    std::vector<Lane> lanes;
    for (const Place& place : places) lanes.push_back({blocks[place.block], place.lane});
    values.push_back(shuffle(lanes));
  }
  return values;
}

}  // namespace tilewright
