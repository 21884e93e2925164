// A task that adds a step's rows to a cache. Where the caller binds the cache's past and present to one buffer, its
// kernel writes those rows alone.
#pragma once

#include <optional>

#include "graph/task.h"

namespace tilewright {

// The task's one stage is select(is_new, fresh, old).
struct CacheUpdate {
  int past = 0;  // Among the task's inputs.
  int axis = 0;  // Along which rows are added.
  Expr is_new;
  Expr fresh;
  Expr old;              // The past at the same indices, or zero past the end of a sequence.
  bool appends = false;  // The present is always longer than the past, as a concatenation is.
};

std::optional<CacheUpdate> cache_update_in(const Task& task);

// The last of the axes that a condition compares with something, as opposed to looking data up with it.
std::optional<int> compared_axis(const Expr& condition, const Exprs& axes);

}  // namespace tilewright
