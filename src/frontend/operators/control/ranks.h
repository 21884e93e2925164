// Values whose rank only run time knows, and how they get a single one again.
#pragma once

#include <string_view>

#include "frontend/operators/control/containers.h"

namespace tilewright::frontend {

// `x` with axes of extent 1 in front, up to `rank`.
Tensor padded(const Node& node, const Tensor& x, std::int64_t rank);

// The rank in the case that is being lowered, and a tensor at that rank. These may split. `name` is the model's.
std::int64_t chosen_rank(const Node& node, const Expr& rank, const Dims& ranks, std::string_view subject);
Tensor at_chosen_rank(const Node& node, const AnyRank& tensor, std::string_view name);

// A sequence's table of shapes, with padding added or taken away.
Tensor last_columns(const Node& node, const Tensor& shapes, const Expr& count);
Expr rank_of_item(const PackedSequence& sequence, const Expr& position);

// A tensor at only some of its ranks. The others are dead ends. `subject` names it.
Value narrowed_to(const Node& node, const AnyRank& tensor, const Dims& ranks, std::string_view subject);

// What a loop has collected of a tensor that has one of `ranks`: its padded form, and its rank in each iteration.
Value stacked_at_any_rank(const Node& node, const Tensor& stack, const Tensor& item_ranks, Dims ranks);

// For a place where no split is possible: a tensor at the likeliest of its ranks. Fails for any other value.
Tensor single_tensor(const Node& node, const Value& value);

}  // namespace tilewright::frontend
