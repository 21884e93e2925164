#include "schedules/templates/chain/bands.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "graph/dataflow.h"
#include "graph/patterns/chain.h"
#include "ir/analysis.h"
#include "schedules/emit/operands.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// The axis that the weights have, or else that of the stage before.
std::size_t channel_position(const Stage& stage, const Task& task, const std::vector<Local>& earlier) {
  const Exprs axes = axes_of(stage.shape);
  if (const std::optional<Expr> weights = weights_of(stage, task)) {
    const Exprs used = axes_used_by(axes, *weights);
    if (!used.empty()) return std::ranges::find(axes, used.back()) - axes.begin();
  }
  const bool follows = !earlier.empty() && earlier.back().axes.size() == axes.size();
  return follows ? earlier.back().storage_order.back() : axes.size() - 1;
}

}  // namespace

Bands::Bands(const Context& context) : context_(context) {
  const Task& task = *context.workload.task;
  Anatomy anatomy = laid_out(context);
  start_.buffers = anatomy.buffers;
  root_ = anatomy.roots[0];
  for (auto [local, stage] : std::views::zip(anatomy.locals, task.stages)) {
    std::ranges::iota(local.storage_order, 0);
    if (!local.axes.empty()) {
      const auto channel =
          local.storage_order.begin() + static_cast<std::ptrdiff_t>(channel_position(stage, task, locals_));
      std::rotate(channel, channel + 1, local.storage_order.end());
    }
    local.is_read_past_edges = true;
    locals_.push_back(local);
  }
  for (Local& local : locals_) {
    std::vector<Expr*> readers{&root_.writes[0].value};
    for (Local& other : locals_) readers.push_back(&other.value);
    std::erase_if(readers, [&](const Expr* reader) { return loads_of(*reader, local.buffer).empty(); });
    if (readers.size() == 1) store_border(local, loads_of(*readers[0], local.buffer)[0], *readers[0]);
  }
  copy_padded_input();

  rows_ = axes_shared_with_locals(axes_of(task.stages.back().shape), root_, anatomy);
  std::erase(rows_, Expr(0));
  row_bytes_ = 0;
  for (const Local& local : anatomy.locals) {
    Exprs axes = local.axes;
    std::erase(axes, Expr(0));
    row_bytes_ += context.typical_count(axes) * bytes_of(local.value.type());
  }
  // Bands cut the outermost axis of which a few rows fit the cache.
  std::size_t cut = 0;
  while (cut < rows_.size() && (cut == 0 || row_bytes_ > context.target.l2_bytes / 8))
    row_bytes_ = ceil_div(row_bytes_, context.typical_count({rows_[cut++]}));
  rows_.resize(cut);
}

void Bands::copy_padded_input() {
  Local& first = locals_.front();
  const Stage& stage = context_.workload.task->stages.front();
  if (!is_contraction(first.value)) return;
  Nest nest{first.axes, {{load(first.value.type(), first.buffer, {0}), first.value}}};
  std::erase(nest.axes, Expr(0));
  const Expr channels = first.axes[first.storage_order.back()];
  for (const Operand& operand : operands_of(nest, stage)) {
    if (channels.is(0) || !needs_copy(operand, nest, channels, context_)) continue;
    const Copy copy = copy_of(operand, channels, context_, start_);
    first.value = replace(first.value, operand.value, copy.load);
    locals_.insert(locals_.begin(), copy.local);
    return;
  }
}

std::int64_t Bands::rows_that_fit() const {
  return std::max<std::int64_t>(context_.target.l2_bytes / 3 / row_bytes_, 1);
}
std::int64_t Bands::typical_rows() const { return rows_.empty() ? 1 : context_.typical_count({rows_.back()}); }
std::int64_t Bands::typical_images() const { return context_.typical_count(rows_) / typical_rows(); }

Outline Bands::outline(std::int64_t parts, std::int64_t band) const {
  Outline outline = start_;
  PhaseOutline phase;
  Bindings bindings;
  Exprs axes;
  for (const Expr& whole : axes_of(context_.workload.task->stages.back().shape)) {
    if (whole.is(0)) continue;
    const Expr& extent = extent_of(whole);
    if (!std::ranges::contains(rows_, whole)) {
      axes.push_back(whole);
    } else if (whole != rows_.back()) {
      bindings[whole->name] = phase.items.emplace_back(axis(whole->name + "_item", extent));
    } else {
      const Expr length = max(ceil_div(extent, parts), 1);
      const Expr part = phase.items.emplace_back(axis("part", ceil_div(extent, length)));
      const Expr own = min(length, extent - part * length);
      const Expr step = phase.step.emplace(axis("band", ceil_div(own, band)));
      // No band is empty, and saying so bounds the rings.
      const Expr rows = max(min(band, own - step * band), 1);
      const Expr row = band == 1 ? Expr(0) : axes.emplace_back(axis(whole->name, rows));
      bindings[whole->name] = part * length + step * band + row;
    }
  }
  std::vector<Local> locals = locals_;
  for (Local& local : locals) local.slides_with = local.is_read_past_edges ? phase.step : std::nullopt;
  for (const Nest& nest : place_locals(locals, substitute(root_, bindings, axes), context_, outline))
    phase.nests.push_back({nest, {}});
  outline.run.push_back(std::move(phase));
  return outline;
}

}  // namespace tilewright
