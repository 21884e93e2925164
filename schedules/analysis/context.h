// What every step of scheduling may know: the workload, the target, and what sizes typically are.
#pragma once

#include <cstdint>

#include "graph/workload.h"
#include "runtime/os/cpu_target.h"

namespace tilewright {

struct Context {
  Context(Workload workload, CpuTarget target);

  // An extent or an offset at the typical sizes, in the first work item. Only choices of speed may depend on it.
  std::int64_t typical(const Expr& size) const;
  std::int64_t typical_count(const Exprs& axes) const;
  // How far an offset moves with one step of an axis. Very far, if it does not move evenly.
  std::int64_t typical_stride(const Expr& offset, const Expr& axis) const;
  // Known when the library is built.
  bool is_constant(const Expr& value) const;
  std::int64_t lanes_for(DType element) const;
  const Arithmetic& arithmetic() const { return *workload.task->arithmetic; }

  Workload workload;
  CpuTarget target;
  SizeValues sizes;
};

}  // namespace tilewright
