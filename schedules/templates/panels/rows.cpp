#include "schedules/templates/panels/rows.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/analysis.h"

namespace tilewright {

const Instruction* instruction_for(const PanelFormat& format, const Context& context) {
  if (!context.arithmetic().narrows_factors() || format.bits() == 0 || format.has_codebook()) return nullptr;
  const auto serves = [&](const Instruction& row) {
    return row.dot.second == DType::kInt8 && !row.dot.is_matrix() && row.runs_on(context.target) &&
           (row.takes_whole_bytes() || format.bits() <= 4);
  };
  const auto found = std::ranges::find_if(all_instructions(), serves);
  return found == all_instructions().end() ? nullptr : &*found;
}

RowCopies::RowCopies(const PanelFormat& format, const Context& context, std::int64_t most_rows, Expr stride,
                     KernelWriter& out)
    : format_(format),
      task_(*context.workload.task),
      instruction_(instruction_for(format, context)),
      group_(group_of(format, context)),
      stride_(std::move(stride)),
      out_(out) {
  const std::int64_t slots = most_rows * format.positions() / group_;
  const DType type = instruction_ != nullptr ? DType::kInt8 : DType::kFloat32;
  numbers_ = out.add_buffer(BufferRole::kScratch, type, slots * group_);
  if (instruction_ == nullptr) return;
  if (const std::optional<double> zero = format.zero({out, 0, 0}, 0).as_real();
      zero && *zero == std::floor(*zero) && std::abs(*zero) < 256)
    common_zero_ = static_cast<std::int64_t>(*zero) - centring();
  steps_ = out.add_buffer(BufferRole::kScratch, DType::kFloat32, slots);
  totals_ = out.add_buffer(BufferRole::kScratch, common_zero_ ? DType::kInt32 : DType::kFloat32, slots);
}

std::int64_t RowCopies::group_of(const PanelFormat& format, const Context& context) {
  const bool has_pairs = format.padded_block() % (2 * kBlockMultiple) == 0;
  return instruction_for(format, context) != nullptr && has_pairs ? 2 * kBlockMultiple : kBlockMultiple;
}

std::int64_t RowCopies::centring() const {
  return instruction_->dot.first == DType::kInt8 && format_.bits() == 8 ? 128 : 0;
}

void RowCopies::copy(const Expr& value, const Expr& step, const Expr& row) {
  const Expr whole = with_earlier_stages(value);
  const std::int64_t lanes = format_.lanes();
  out_.loop("group", format_.positions() / group_, [&](const Expr& group) {
    Exprs vectors;
    for (std::int64_t first = 0; first < group_; first += lanes) {
      const Expr position = group * group_ + first + lane(static_cast<int>(lanes));
      const Expr number = substitute(whole, {{step->name, format_.step_at(position)}});
      vectors.push_back(out_.let("row", out_.evaluated(select(format_.has_step_at(position), number, 0.0F)), lanes));
    }
    if (instruction_ != nullptr) return store_as_bytes(vectors, slot(group, row));
    for (const auto& [k, vector] : std::views::enumerate(vectors))
      out_.store(numbers_, slot(group, row) * group_ + k * lanes + lane(static_cast<int>(lanes)), vector);
  });
}

// As ONNX Runtime rounds for `accuracy_level=4`. Magnitudes are compared as integers, among which a NaN is the largest,
// so it reaches the step and with it the whole row's outputs.
void RowCopies::store_as_bytes(const Exprs& vectors, const Expr& slot) {
  constexpr float kLargestByte = 127;
  constexpr float kLeastPeak = 1e-35F;  // Its inverse is finite.
  const std::int64_t lanes = format_.lanes();
  Expr magnitudes = bitcast(DType::kInt32, abs(vectors[0]));
  for (const Expr& vector : vectors | std::views::drop(1))
    magnitudes = max(magnitudes, bitcast(DType::kInt32, abs(vector)));
  const Expr peak = out_.let("peak", bitcast(DType::kFloat32, max(across_lanes(Reducer::kMax, magnitudes),
                                                                  bitcast(DType::kInt32, kLeastPeak))));
  const Expr inverse = out_.let("inverse", kLargestByte / peak);
  Expr total = Expr::integer(DType::kInt32, 0);
  for (const auto& [k, vector] : std::views::enumerate(vectors)) {
    const Expr bytes = out_.let("bytes", cast(DType::kInt32, unary(Op::kRound, vector * inverse)), lanes);
    out_.store(numbers_, slot * group_ + k * lanes + lane(static_cast<int>(lanes)), cast(DType::kInt8, bytes));
    total = total + bytes;
  }
  total = across_lanes(Reducer::kSum, total);
  out_.store(steps_, slot, peak * (1 / kLargestByte));
  out_.store(totals_, slot, common_zero_ ? total * -*common_zero_ : cast(DType::kFloat32, total));
}

Expr RowCopies::number(const Expr& group, const Expr& row, std::int64_t position) const {
  return out_.at(numbers_, slot(group, row) * group_ + position);
}

Expr RowCopies::four_bytes(const Expr& group, const Expr& row, std::int64_t position) const {
  return read(DType::kInt32, numbers_, slot(group, row) * (group_ / 4) + position / 4, true);
}

// Element-wise stages are inlined, and a statistic of the row is computed where it is first met.
Expr RowCopies::with_earlier_stages(const Expr& value) {
  return with_loads(value, [&](const Expr& part, const Exprs& indices) {
    const std::int64_t stage = part->id() - std::ssize(task_.inputs);
    if (stage < 0) return with_operands(part, indices);
    const Expr body = task_.stages[stage].at(indices);
    if (!body->contains(Op::kReduce)) return with_earlier_stages(body);
    if (!statistics_.contains(body)) statistics_.emplace(body, statistic(body));
    return statistics_.at(body);
  });
}

Expr RowCopies::statistic(const Expr& body) {
  const Expr reduction = reduction_in(body).value();
  const Reducer reducer = reduction->reducer();
  const Expr term = with_earlier_stages(reduction[0]);
  const Expr identity = identity_of(reducer, term.type());
  const Expr partial = out_.let("partial", identity, format_.lanes());
  out_.for_vectors(extent_of(reduction[1]), format_.lanes(), [&](const Expr& at, const Expr& exists) {
    const Expr terms = select(exists, substitute(term, {{reduction[1]->name, at}}), identity);
    out_.set(partial, combine(reducer, partial, out_.evaluated(terms)));
  });
  const Expr finished = with_earlier_stages(replace(body, reduction, across_lanes(reducer, partial)));
  return out_.let("statistic", out_.evaluated(finished));
}

}  // namespace tilewright
