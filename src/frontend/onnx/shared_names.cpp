#include "frontend/onnx/shared_names.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "graph/ports.h"

namespace tilewright::frontend {
namespace {

// A table of positions is sliced to min(length, its size), and stands for the length.
Expr without_caps(const Expr& expr) {
  return rewrite(expr, [](const Expr& part) -> std::optional<Expr> {
    if (!part->contains(Op::kMin)) return part;
    if (part.op() != Op::kMin) return std::nullopt;
    for (const std::size_t side : {0, 1}) {
      if (part[side].as_integer() > 1) return without_caps(part[1 - side]);
    }
    return std::nullopt;
  });
}

// An extent, and those that were broadcast to give it.
Exprs alternatives_of(const Expr& extent) {
  constexpr std::size_t kMostAlternatives = 8;
  Exprs all{extent};
  for (std::size_t next = 0; next < all.size() && all.size() < kMostAlternatives; ++next) {
    if (const Expr one = all[next]; one.op() == Op::kSelect) all.append_range(std::array{one[1], one[2]});
  }
  return all;
}

}  // namespace

Expr SharedNames::next_use(const std::string& name) {
  const std::size_t number = use_counts_[name]++;
  Exprs& uses = uses_[name];
  if (number == uses.size()) uses.push_back(size_symbol(symbol_for_use(name, number)));
  return substitute(uses[number], replacements_);
}

void SharedNames::restart() { use_counts_.clear(); }

void SharedNames::meet(const Expr& condition) {
  if (condition.type() != DType::kBool) return;
  if (condition.op() == Op::kEq) {
    const Exprs sides = unified(condition->operands);
    for (const auto& [a, b] : std::views::cartesian_product(alternatives_of(sides[0]), alternatives_of(sides[1])))
      meet_in_equality(eq(a, b));
  }
  if (condition.op() != Op::kAnd && condition.op() != Op::kOr) return;
  for (const Expr& term : condition->operands) meet(term);
}

void SharedNames::meet_in_lookups(const GraphBuilder& builder, const Expr& body) {
  for (const Expr& checked : collect(body, Op::kChecked)) {
    for (const TensorId indices : loaded_tensors(checked[0])) {
      if (!builder.is_known(indices)) continue;
      for (const Expr& extent : builder.tensor(indices).shape) {
        for (const Expr& size : collect(checked[1], Op::kSize)) meet(eq(extent, size));
      }
    }
  }
}

// If the names alone would make the equality hold, unifies those without which it would not.
void SharedNames::meet_in_equality(const Expr& equality) {
  std::map<std::string, Exprs> by_name;
  for (const Expr& size : collect(equality, Op::kSize)) by_name[declared_name(size->name)].push_back(size);
  std::erase_if(by_name, [](const auto& named) { return named.second.size() < 2; });
  const auto holds_without = [&](const std::string& distrusted) {
    Bindings trusted;
    for (const auto& [name, uses] : by_name) {
      for (const Expr& use : name != distrusted ? uses : Exprs{}) trusted.emplace(use->name, uses.front());
    }
    return without_caps(substitute(equality, trusted)).is(1);
  };
  if (by_name.empty() || !holds_without("")) return;
  for (const auto& [name, uses] : by_name) {
    if (!holds_without(name)) unify(uses);
  }
}

void SharedNames::unify(const Exprs& uses) {
  const Exprs& all = uses_.at(declared_name(uses.front()->name));
  const Expr& first = *std::ranges::find_first_of(all, uses);
  for (const Expr& use : all) {
    if (use != first && std::ranges::contains(uses, substitute(use, replacements_))) replacements_[use->name] = first;
  }
}

void SharedNames::unify_all() {
  for (const Exprs& uses : uses_ | std::views::values) unify(uses);
}

bool SharedNames::are_all_unified() const {
  std::size_t later_uses = 0;
  for (const Exprs& uses : uses_ | std::views::values) later_uses += uses.size() - 1;
  return replacements_.size() == later_uses;
}

}  // namespace tilewright::frontend
