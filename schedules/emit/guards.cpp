#include "schedules/emit/guards.h"

#include <algorithm>
#include <unordered_map>

#include "ir/analysis.h"
#include "ir/kernel.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

class Guarder {
 public:
  explicit Guarder(const std::function<Expr(const Expr&)>& lanes_needed) : lanes_needed_(lanes_needed) {}

  Expr operator()(const Expr& expr, const Expr& guard) {
    if (!expr->contains(Op::kLoad) && !expr->contains(Op::kChecked)) return expr;
    // What is read in any case, as by the condition of a select, need not be read again under a guard.
    for (const Expr& known_guard : {Expr(true), guard}) {
      if (const auto known = done_[known_guard].find(expr); known != done_[known_guard].end()) return known->second;
    }
    const Expr result = guarded(expr, guard);
    done_[guard].emplace(expr, result);
    return result;
  }

 private:
  Expr guarded(const Expr& expr, const Expr& guard) {
    if (expr.op() == Op::kSelect) return guarded_select(expr, guard);
    Exprs operands;
    for (const Expr& operand : expr->operands) operands.push_back((*this)(operand, guard));
    if (expr.op() == Op::kChecked) {
      const Expr needed = guard && lanes_needed_(expr);
      return checked_index(select(needed, operands[0], 0), select(needed, operands[1], 1));
    }
    if (expr.op() != Op::kLoad) return with_operands(expr, operands);
    Expr needed = guard && lanes_needed_(expr);
    // A bad index becomes zero, which is out of bounds too if there is nothing to index.
    for (const Expr& index : collect(expr[0], Op::kChecked)) {
      if (index[1].op() != Op::kConstant) needed = needed && 0 < (*this)(index[1], guard);
    }
    return read(expr.type(), expr->id(), operands[0], needed);
  }

  Expr guarded_select(const Expr& choice, const Expr& guard) {
    const Expr condition = (*this)(choice[0], guard);
    const Expr if_true = (*this)(choice[1], guard && condition);
    const Expr if_false = (*this)(choice[2], guard && !condition);
    // A read whose guard is false already gives zero.
    const auto is_guarded_by = [&](const Expr& term) { return std::ranges::contains(conjuncts(if_true[1]), term); };
    const bool is_zero_padding = if_true.op() == Op::kRead && if_false == Expr::integer(choice.type(), 0) &&
                                 std::ranges::all_of(conjuncts(condition), is_guarded_by);
    return is_zero_padding ? if_true : select(condition, if_true, if_false);
  }

  const std::function<Expr(const Expr&)>& lanes_needed_;
  std::unordered_map<Expr, std::unordered_map<Expr, Expr>> done_;
};

}  // namespace

Exprs with_guarded_reads(const Exprs& values, const std::function<Expr(const Expr&)>& lanes_needed) {
  Guarder guarder(lanes_needed);
  Exprs results;
  for (const Expr& value : values) results.push_back(guarder(value, true));
  return results;
}

}  // namespace tilewright
