// Four strided reads of neighbouring words are a transposition: one short load for each lane and a few shuffles, at a
// fraction of the cost of four gathers.
#pragma once

#include <span>
#include <unordered_map>

#include "ir/kernel.h"

namespace tilewright {

struct Transposition {
  std::optional<Expr> lane;  // Absent if the reads are scalars, which are then the lanes of one load.
  Exprs reads;               // By rising offset.
};

// For the stores at the start of `statements`: the transposition, if any, that each of their reads belongs to.
std::unordered_map<Expr, Transposition> transpositions_in(std::span<const Statement> statements);

// The same for the scalars that the assignments at its start read.
std::unordered_map<Expr, Transposition> neighbouring_scalars_in(std::span<const Statement> statements);

// Whether its first two statements store the even and the odd elements of one run of memory. One plain store of both is
// far cheaper than two masked ones.
bool starts_with_interleaved_stores(std::span<const Statement> statements);

// The axis `lane(n)`, if the expression mentions it.
std::optional<Expr> lane_in(const Expr& expr);

}  // namespace tilewright
