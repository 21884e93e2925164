#include "ir/rewrite.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/algebra.h"
#include "ir/kernel.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

bool is_symbol(const Expr& expr) { return expr.op() == Op::kAxis || expr.op() == Op::kSize; }

template <typename Replace>
class Rewriter {
 public:
  explicit Rewriter(const Replace& replace) : replace_(replace) {}

  Expr operator()(const Expr& expr) {
    if (const auto known = done_.find(&*expr); known != done_.end()) return known->second;
    std::optional<Expr> result = replace_(expr);
    if (!result) result = rebuilt(expr);
    // Leaves and axes are cheaper to rewrite again than to memoise.
    if (!expr->operands.empty() && expr.op() != Op::kAxis) done_.emplace(&*expr, *result);
    return *std::move(result);
  }

 private:
  Expr rebuilt(const Expr& expr) {
    Exprs operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back((*this)(operand));
    return operands == expr->operands ? expr : with_operands(expr, std::move(operands));
  }

  const Replace& replace_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

auto replacing(const Bindings& bindings) {
  std::uint64_t names = 0;
  for (const auto& [name, value] : bindings) names |= std::uint64_t{1} << (hash_text(name) % 64);
  return [&bindings, names](const Expr& expr) -> std::optional<Expr> {
    if ((expr->names & names) == 0) return expr;
    if (!is_symbol(expr)) return std::nullopt;
    const auto bound = bindings.find(expr->name);
    return bound == bindings.end() ? std::nullopt : std::optional(bound->second);
  };
}

void collect_into(const Expr& expr, Op kind, std::unordered_set<Expr>& seen, Exprs& found) {
  if (!expr->contains(kind) || !seen.insert(expr).second) return;
  if (expr.op() == kind) found.push_back(expr);
  for (const Expr& operand : expr->operands) collect_into(operand, kind, seen, found);
}

bool mentions(const Expr& expr, const Expr& symbol, std::uint64_t name_bit, std::vector<const ExprNode*>& searched) {
  if ((expr->names & name_bit) == 0) return false;
  if (is_symbol(expr)) return expr->name == symbol->name;
  if (std::ranges::contains(searched, &*expr)) return false;
  const auto has_it = [&](const Expr& operand) { return mentions(operand, symbol, name_bit, searched); };
  if (std::ranges::any_of(expr->operands, has_it)) return true;
  searched.push_back(&*expr);
  return false;
}

}  // namespace

Expr with_operands(const Expr& like, Exprs operands) {
  switch (like.op()) {
    case Op::kConstant:
    case Op::kSize:
    case Op::kVariable:
      return like;
    case Op::kAxis:
      return axis(like->name, operands[0]);
    case Op::kLoad:
      return load(like.type(), like->id(), std::move(operands));
    case Op::kReduce:
      return reduce(like->reducer(), Exprs(operands.begin() + 1, operands.end()), operands[0]);
    case Op::kChecked:
      return checked_index(operands[0], operands[1]);
    case Op::kSelect:
      return select(operands[0], operands[1], operands[2]);
    case Op::kCast:
      return cast(like.type(), operands[0]);
    case Op::kBitcast:
      return bitcast(like.type(), operands[0]);
    case Op::kMath:
      return operands.size() == 1 ? math(like->function(), operands[0])
                                  : math(like->function(), operands[0], operands[1]);
    case Op::kRead:
      return read(like.type(), like->id(), operands[0], operands[1]);
    case Op::kAcrossLanes:
      return across_lanes(like->reducer(), operands[0]);
    case Op::kDot:
    case Op::kShuffle: {
      ExprNode node = *like;
      node.operands = std::move(operands);
      return Expr(std::move(node));
    }
    case Op::kSum: {
      Polynomial total;
      total.constant = like->integer;
      for (std::size_t i = 0; i < operands.size(); ++i) total.add(operands[i], like->coefficients[i]);
      return total.expr();
    }
    default:
      return operands.size() == 1 ? unary(like.op(), operands[0]) : binary(like.op(), operands[0], operands[1]);
  }
}

Expr rewrite(const Expr& expr, const std::function<std::optional<Expr>(const Expr&)>& replace) {
  return Rewriter(replace)(expr);
}

Expr replace(const Expr& expr, const Expr& old, const Expr& replacement) {
  return rewrite(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (part == old) return replacement;
    return (part->kinds & old->kinds) == old->kinds ? std::nullopt : std::optional(part);
  });
}

Expr with_loads(const Expr& expr, const std::function<Expr(const Expr& load, const Exprs& indices)>& element) {
  return rewrite(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (!part->contains(Op::kLoad)) return part;
    if (part.op() != Op::kLoad) return std::nullopt;
    Exprs indices;
    for (const Expr& index : part->operands) indices.push_back(with_loads(index, element));
    return element(part, indices);
  });
}

Expr with_loads(const Expr& expr, int tensor, const std::function<Expr(const Exprs& indices)>& element) {
  return with_loads(expr, [&](const Expr& part, const Exprs& indices) {
    if (part->id() == tensor) return element(indices);
    return indices == part->operands ? part : with_operands(part, indices);
  });
}

Expr substitute(const Expr& expr, const Bindings& bindings) {
  const auto replace = replacing(bindings);
  return Rewriter(replace)(expr);
}

Exprs substitute(const Exprs& exprs, const Bindings& bindings) {
  const auto replace = replacing(bindings);
  Rewriter rewriter(replace);
  Exprs results;
  for (const Expr& expr : exprs) results.push_back(rewriter(expr));
  return results;
}

Exprs collect(const Expr& expr, Op kind) { return expr->contains(kind) ? collect(Exprs{expr}, kind) : Exprs{}; }

Exprs collect(const Exprs& exprs, Op kind) {
  std::unordered_set<Expr> seen;
  Exprs found;
  for (const Expr& expr : exprs) collect_into(expr, kind, seen, found);
  return found;
}

bool depends_on(const Expr& expr, const Expr& symbol) {
  if (!is_symbol(symbol)) return false;
  std::vector<const ExprNode*> searched;
  return mentions(expr, symbol, std::uint64_t{1} << (hash_text(symbol->name) % 64), searched);
}

std::int64_t evaluate_size(const Expr& size, const SizeValues& values) {
  if (const auto constant = size.as_integer()) return *constant;
  const Expr result = rewrite(size, [&](const Expr& expr) -> std::optional<Expr> {
    const auto bound = expr.op() == Op::kSize ? values.find(expr->name) : values.end();
    return bound == values.end() ? std::nullopt : std::optional<Expr>(bound->second);
  });
  if (const auto constant = result.as_integer()) return *constant;
  throw InternalError(concat("the size ", result, " has no value"));
}

std::vector<std::int64_t> evaluate_sizes(const Exprs& sizes, const SizeValues& values) {
  std::vector<std::int64_t> results;
  results.reserve(sizes.size());
  for (const Expr& size : sizes) results.push_back(evaluate_size(size, values));
  return results;
}

}  // namespace tilewright
