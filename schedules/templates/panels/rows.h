// The other factor of a packed product, as a work item copies it: in groups of positions, with the item's rows side by
// side in each group. For dot products of bytes, each row of a group is rounded to 8 bits with a step of its own.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "schedules/templates/panels/format.h"
#include "target/instructions.h"

namespace tilewright {

// The instruction for the weights' codes times bytes. Null if the task's arithmetic or the target does not have one.
const Instruction* instruction_for(const PanelFormat& format, const Context& context);

class RowCopies {
 public:
  // `stride` is the most rows that this run's items have, which is never above `most_rows`.
  RowCopies(const PanelFormat& format, const Context& context, std::int64_t most_rows, Expr stride, KernelWriter& out);

  // How many positions share a step.
  static std::int64_t group_of(const PanelFormat& format, const Context& context);
  // What a dot product takes off the codes itself, because it wants them signed.
  std::int64_t centring() const;

  // `value` is the factor in one row, over `step`. It may load the task's earlier stages.
  void copy(const Expr& value, const Expr& step, const Expr& row);

  Expr number(const Expr& group, const Expr& row, std::int64_t position) const;
  Expr four_bytes(const Expr& group, const Expr& row, std::int64_t position) const;
  Expr step(const Expr& group, const Expr& row) const { return out_.at(steps_, slot(group, row)); }
  // The sum of the bytes: as a float, or if all blocks have one zero point, as an integer times minus that.
  Expr total(const Expr& group, const Expr& row) const { return out_.at(totals_, slot(group, row)); }
  bool has_total_times_zero() const { return common_zero_.has_value(); }

 private:
  Expr slot(const Expr& group, const Expr& row) const { return group * stride_ + row; }
  Expr with_earlier_stages(const Expr& value);
  Expr statistic(const Expr& body);
  void store_as_bytes(const Exprs& vectors, const Expr& slot);

  const PanelFormat& format_;
  const Task& task_;
  const Instruction* instruction_;
  std::int64_t group_;
  Expr stride_;
  KernelWriter& out_;
  std::optional<std::int64_t> common_zero_;
  int numbers_ = 0;
  int steps_ = 0;
  int totals_ = 0;
  std::unordered_map<Expr, Expr> statistics_;
};

}  // namespace tilewright
