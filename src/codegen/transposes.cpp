#include "codegen/transposes.h"

#include <algorithm>
#include <unordered_set>

#include "ir/algebra.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

std::unordered_map<Expr, Transposition> in_groups(const Exprs& reads) {
  std::unordered_set<Expr> left(reads.begin(), reads.end());
  std::unordered_map<Expr, Transposition> found;
  for (const Expr& first : reads) {
    Transposition group{.lane = lane_in(first[0])};
    for (int i = 0; i < kTransposedReads; ++i) group.reads.push_back(with_operands(first, {first[0] + i, first[1]}));
    if (!std::ranges::all_of(group.reads, [&](const Expr& read) { return left.contains(read); })) continue;
    for (const Expr& read : group.reads) {
      left.erase(read);
      found.emplace(read, group);
    }
  }
  return found;
}

}  // namespace

std::optional<Expr> lane_in(const Expr& expr) {
  static const Expr kLane = lane(1);
  if ((expr->names & kLane->names) == 0) return std::nullopt;
  if (expr.op() == Op::kAxis) return expr->name == kLane->name ? std::optional(expr) : std::nullopt;
  // Other names may share the lane's bit in the filter, so only the first operand that really has it is searched.
  const auto holder =
      std::ranges::find_if(expr->operands, [](const Expr& operand) { return depends_on(operand, kLane); });
  return holder == expr->operands.end() ? std::nullopt : lane_in(*holder);
}

std::unordered_map<Expr, Transposition> transpositions_in(std::span<const Statement> statements) {
  Exprs values;
  std::unordered_set<int> written;
  for (const Statement& statement : statements) {
    const auto* store = std::get_if<Store>(&statement);
    if (store == nullptr) break;
    values.push_back(store->value);
    written.insert(store->buffer);
  }
  Exprs strided = collect(values, Op::kRead);
  std::erase_if(strided, [&](const Expr& read) {
    const std::optional<Expr> lane = lane_in(read[0]);
    return !lane || extent_of(*lane)->integer < kTransposedReads || bytes_of(read.type()) != 4 || !read[1].is(1) ||
           written.contains(read->id()) || reads_memory(read[0]) || stride_along(read[0], *lane) == 1;
  });
  return in_groups(strided);
}

bool starts_with_interleaved_stores(std::span<const Statement> statements) {
  if (statements.size() < 2) return false;
  const auto* even = std::get_if<Store>(statements.data());
  const auto* odd = std::get_if<Store>(&statements[1]);
  if (even == nullptr || odd == nullptr || even->buffer != odd->buffer || even->guard != odd->guard) return false;
  const std::optional<Expr> lane = lane_in(even->offset);
  if (!lane || reads_memory(even->offset) || stride_along(even->offset, *lane) != 2) return false;
  const auto is_overwritten = [&](const Expr& read) { return read->id() == even->buffer; };
  return odd->offset == even->offset + 1 && even->value.type() != DType::kBool &&
         std::ranges::none_of(collect(Exprs{odd->value, odd->guard}, Op::kRead), is_overwritten);
}

std::unordered_map<Expr, Transposition> neighbouring_scalars_in(std::span<const Statement> statements) {
  Exprs values;
  for (const Statement& statement : statements) {
    const auto* assignment = std::get_if<Assign>(&statement);
    if (assignment == nullptr) break;
    if (assignment->target.op() == Op::kVariable && assignment->target->lanes() > 1)
      values.push_back(assignment->value);
  }
  Exprs scalars = collect(values, Op::kRead);
  std::erase_if(scalars, [](const Expr& read) {
    const bool is_word = bytes_of(read.type()) == 4 || read.type() == DType::kUInt16;
    return lane_in(read) || !is_word || reads_memory(read[0]) || read->contains(Op::kVariable);
  });
  return in_groups(scalars);
}

}  // namespace tilewright
