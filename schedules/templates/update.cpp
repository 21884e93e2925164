// Adds rows to a cache in two phases: one carries the old rows over, and is skipped where they are in place already.
#include "graph/patterns/cache_update.h"
#include "ir/analysis.h"
#include "ir/ranges.h"
#include "schedules/templates/template.h"
#include "schedules/templates/writer.h"

namespace tilewright {
namespace {

class UpdateTemplate final : public KernelTemplate {
 public:
  UpdateTemplate(const Context& context, CacheUpdate update) : context_(context), update_(std::move(update)) {}

  std::string_view name() const override { return "update"; }

  Kernel lower(const Schedule& /*schedule*/) const override {
    KernelWriter out(context_);
    Expr fresh_elements = 0;
    for (const TaskInput& input : context_.workload.task->inputs) {
      if (!input.is_constant && input.keeping != Keeping::kInPlace)
        fresh_elements = fresh_elements + product(input.type.shape);
    }
    const Expr is_old = !update_.is_new;
    write_rows(conjuncts(is_old), update_.old, product(shape_), out).is_skipped_in_place = true;
    write_rows(conjuncts(update_.is_new), update_.fresh, fresh_elements, out);
    return std::move(out).finish();
  }

 private:
  // Work items share out the positions at which the conditions hold.
  Phase& write_rows(const Exprs& conditions, const Expr& value, const Expr& work, KernelWriter& out) const {
    constexpr std::int64_t kElementsInItem = 1 << 14;
    const Expr parts = clamp(floor_div(work, kElementsInItem), 1, 4 * context_.target.threads);
    const Expr& position = axes_[update_.axis];
    const Exprs outer = axes_but(shape_, {axes_.begin() + update_.axis, axes_.end()});
    const AxisRange range = range_where(conditions, position);
    Expr is_due = true;
    for (const Expr& condition : conditions) is_due = is_due && assuming(range.implied, condition);

    return out.run(parts, [&](const Expr& part) {
      out.loop("outer", product(extents_of(outer)), [&](const Expr& slab) {
        Bindings at = digits_of(slab, outer);
        const Expr begin = out.let("begin", out.evaluated(substitute(range.begin, at)));
        const Expr length = out.let("length", max(out.evaluated(substitute(range.end, at)) - begin, 0));
        const auto boundary = [&](const Expr& number) { return begin + floor_div(length * number, parts); };
        out.loop("position", boundary(part), boundary(part + 1), extent_of(position), [&](const Expr& row) {
          at[position->name] = row;
          out.when(out.evaluated(substitute(is_due, at)), [&] { write_row(value, at, out); });
        });
      });
    });
  }

  void write_row(const Expr& value, Bindings at, KernelWriter& out) const {
    Exprs inner = axes_but(shape_, {axes_.begin(), axes_.begin() + update_.axis + 1});
    if (inner.empty()) return out.store_output(substitute(axes_, at), substitute(value, at));
    const Expr last = inner.back();
    inner.pop_back();
    out.loop("inner", product(extents_of(inner)), [&](const Expr& line) {
      at.merge(digits_of(line, inner));
      out.for_vectors(extent_of(last), context_.lanes_for(value.type()), [&](const Expr& lanes, const Expr& exists) {
        at[last->name] = lanes;
        out.store_output(substitute(axes_, at), substitute(value, at), exists);
      });
    });
  }

  const Context& context_;
  CacheUpdate update_;
  Shape shape_ = context_.workload.task->output().shape;
  Exprs axes_ = axes_of(shape_);
};

}  // namespace

std::unique_ptr<KernelTemplate> update_template(const Context& context) {
  const Task& task = *context.workload.task;
  const std::optional<CacheUpdate> update = cache_update_in(task);
  if (!update) return nullptr;
  // Whole rows are old or new. Along the last axis a row is one number, and a plain copy is faster than those.
  const Exprs axes = axes_of(task.output().shape);
  const Exprs inner = axes_but(task.output().shape, {axes.begin(), axes.begin() + update->axis + 1});
  const auto splits_rows = [&](const Expr& axis) { return depends_on(update->is_new, axis); };
  if (std::ranges::any_of(inner, splits_rows) || (inner.empty() && update->appends)) return nullptr;
  return std::make_unique<UpdateTemplate>(context, *update);
}

}  // namespace tilewright
