#include "schedules/arithmetic/grouping.h"

#include <algorithm>
#include <ranges>

#include "schedules/analysis/nest.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

Exprs axes_to_group(const Exprs& steps, std::int64_t members) {
  constexpr std::int64_t kWorthPadding = 8;  // In words.
  const auto divides = [&](const Expr& step) { return floor_mod(extent_of(step), members).is(0); };
  // The outermost leaves the inner ones whole, to fill vectors.
  if (const auto found = std::ranges::find_if(steps, divides); found != steps.end()) return {*found};
  const Expr longest = std::ranges::max(steps, {}, [](const Expr& step) { return extent_of(step)->bounds.max; });
  return extent_of(longest)->bounds.max >= kWorthPadding * members ? Exprs{longest} : steps;
}

}  // namespace

Grouping::Grouping(const Exprs& steps, const Dot& dot) : dot_(dot), grouped_(axes_to_group(steps, dot.k)) {
  const Expr words = ceil_div(product(extents_of(grouped_)), dot.k);
  word_ = words.is(1) ? Expr(0) : axis(grouped_.back()->name, words);
}

Grouping Grouping::of_neighbours(const Expr& step, const Dot& dot) {
  Grouping grouping({step}, dot);
  grouping.takes_neighbours_ = true;
  return grouping;
}

Exprs Grouping::in_words(Exprs steps) const {
  std::ranges::replace(steps, grouped_.back(), word_);
  std::erase_if(
      steps, [&](const Expr& step) { return step.is(0) || (step != word_ && std::ranges::contains(grouped_, step)); });
  return steps;
}

Exprs Grouping::members(const Expr& value) const {
  const Expr length = product(extents_of(grouped_));
  Exprs all;
  for (std::int64_t member = 0; member < dot_.k; ++member) {
    const Expr position = takes_neighbours_ ? word_ * dot_.k + member : word_ + ceil_div(length, dot_.k) * member;
    Bindings digits;
    bind_digits(grouped_, position, digits);
    all.push_back(select(position < length, substitute(value, digits), 0));
  }
  return all;
}

Expr Grouping::word(const Expr& value, const NarrowRows& narrow) const {
  return word_of_numbers(dot_, members(value) | std::views::transform(narrow.number) | std::ranges::to<Exprs>());
}

}  // namespace tilewright
