#include "schedules/templates/panels/format.h"

#include <algorithm>
#include <utility>

#include "runtime/os/memory.h"

namespace tilewright {
namespace {

constexpr std::int64_t kQuantisedBlock = 32;

Expr real(const Expr& value) { return cast(DType::kFloat32, value); }
Expr shifted(Op op, const Expr& word, const Expr& bits) { return binary(op, word, cast(DType::kInt32, bits)); }

}  // namespace

PanelFormat::PanelFormat(StoredWeights weights, Expr matrix, Expr column, Expr step, const Context& context)
    : weights_(std::move(weights)),
      matrix_(std::move(matrix)),
      column_(std::move(column)),
      step_(std::move(step)),
      lanes_(context.lanes_for(DType::kFloat32)) {
  const DType wanted = context.arithmetic().weights;
  if (bits_ == 0 && wanted == DType::kInt16 && !is_half(weights_.number.type())) {
    weights_.number = cast(DType::kFloat16, weights_.number);
  } else if (bits_ == 0 && (wanted == DType::kInt8 || wanted == DType::kInt4)) {
    quantises_ = true;
    bits_ = wanted == DType::kInt8 ? 8 : 4;
    weights_.block = kQuantisedBlock;
    weights_.zero = static_cast<float>(1 << (bits_ - 1));
    weights_.scale = Expr::real(DType::kBFloat16, 1);  // Only its type is used.
  }
  padded_block_ = round_up(weights_.block, kBlockMultiple);
  blocks_ = ceil_div(extent_of(step_)->integer, weights_.block);
}

double PanelFormat::bytes() const {
  const std::int64_t elements = columns() * positions() / positions_in_element();
  return static_cast<double>(elements * bytes_of(element_type()));
}

Expr PanelFormat::step_at(const Expr& position) const {
  return position - floor_div(position, padded_block_) * (padded_block_ - weights_.block);
}

Expr PanelFormat::has_step_at(const Expr& position) const {
  return floor_mod(position, padded_block_) < weights_.block && step_at(position) < extent_of(step_);
}

Expr PanelFormat::position_of(const Expr& step) const {
  return step + floor_div(step, weights_.block) * (padded_block_ - weights_.block);
}

Expr PanelFormat::element_offset(const Place& place, const Expr& position) const {
  const std::int64_t count = positions_in_element();
  return (place.panel * (positions() / count) + floor_div(position, count)) * width() + place.column;
}

Expr PanelFormat::block_offset(const Place& place, const Expr& position) const {
  return (place.panel * blocks_ + floor_div(position, padded_block_)) * width() + place.column;
}

Expr PanelFormat::shift_of(const Expr& position) const {
  return floor_mod(position, 4) * 8 + floor_div(floor_mod(position, positions_in_element()), 4) * bits_;
}

Expr PanelFormat::scale(const Place& place, const Expr& position) const {
  return scales_ ? real(place.in.at(*scales_, block_offset(place, position))) : 1.0F;
}

Expr PanelFormat::zero(const Place& place, const Expr& position) const {
  return real(zeros_ ? place.in.at(*zeros_, block_offset(place, position)) : weights_.zero);
}

Expr PanelFormat::unscaled(const Place& place, const Expr& position) const {
  const Expr element = place.in.at(numbers_, element_offset(place, position));
  if (bits_ == 0) return real(element);
  const Expr code = shifted(Op::kShiftRight, element, shift_of(position)) && ((1 << bits_) - 1);
  if (weights_.codebook) return place.in.at(*weights_.codebook, cast(DType::kInt64, code));
  return real(code) - zero(place, position);
}

Expr PanelFormat::four_codes(const Place& place, const Expr& position) const {
  const Expr word = place.in.at(numbers_, element_offset(place, position));
  return bits_ == 8 ? word : shifted(Op::kShiftRight, word, shift_of(position)) && 0x01010101 * ((1 << bits_) - 1);
}

void PanelFormat::prefetch(const Expr& panel, const Expr& position, std::int64_t count, std::int64_t distance,
                           KernelWriter& out) const {
  const std::int64_t element_bytes = bytes_of(element_type());
  const std::int64_t block_bytes = padded_block_ / positions_in_element() * width() * element_bytes;
  const Place first{out, panel, 0};
  for (std::int64_t byte = 0; byte < count * block_bytes / padded_block_; byte += kCacheLineBytes)
    out.prefetch(numbers_, element_offset(first, position) + (distance + byte) / element_bytes);
  for (const auto& [buffer, part] : {std::pair{scales_, weights_.scale}, std::pair{zeros_, weights_.zero}}) {
    for (std::int64_t column = 0; buffer && column < width(); column += kCacheLineBytes / bytes_of(part.type()))
      out.prefetch(*buffer, block_offset(first, position) + ceil_div(distance, block_bytes) * width() + column);
  }
}

Expr PanelFormat::source(const Expr& part, const Place& place, const Expr& position) const {
  const Expr column = floor_mod(place.panel, panels()) * width() + place.column;
  Bindings at{{column_->name, column}, {step_->name, step_at(position)}};
  if (!matrix_.is(0)) at.emplace(matrix_->name, floor_div(place.panel, panels()));
  const Expr exists = column < columns() && has_step_at(position);
  return place.in.evaluated(select(exists, substitute(part, at), Expr::integer(part.type(), 0)));
}

// The weight of the largest magnitude gets the lowest code, which has no opposite.
void PanelFormat::pack_block_factors(const Place& place, const Expr& position, KernelWriter& out) const {
  const Expr offset = block_offset(place, position);
  if (zeros_) out.store(*zeros_, offset, source(weights_.zero, place, position));
  if (!quantises_) return out.store(scales_.value(), offset, source(weights_.scale, place, position));
  const Expr extreme = out.let("extreme", 0.0F);
  out.loop("step", padded_block_, [&](const Expr& step) {
    const Expr weight = real(source(weights_.number, place, position + step));
    out.set(extreme, select(abs(weight) <= abs(extreme) || ne(extreme, extreme), extreme, weight));
  });
  out.store(scales_.value(), offset, cast(weights_.scale.type(), -extreme / weights_.zero));
}

Expr PanelFormat::code_to_pack(const Place& place, const Expr& position) const {
  Expr number = source(weights_.number, place, position);
  if (!quantises_) return number;
  const Expr step = scale(place, position);
  const Expr steps = select(abs(step) > 0, real(number) / step, 0.0F);
  return clamp(cast(DType::kInt32, unary(Op::kRound, steps + weights_.zero)), 0, (1 << bits_) - 1);
}

void PanelFormat::pack(KernelWriter& out) {
  const std::int64_t all_panels = panels() * (matrix_.is(0) ? 1 : extent_of(matrix_)->integer);
  const std::int64_t elements = positions() / positions_in_element();
  const auto for_each_block = [&](const Expr& part) {
    return out.add_buffer(BufferRole::kPacked, part.type(), all_panels * blocks_ * width());
  };
  numbers_ = out.add_buffer(BufferRole::kPacked, element_type(), all_panels * elements * width());
  if (bits_ > 0) scales_ = for_each_block(weights_.scale);
  if (weights_.zero.op() != Op::kConstant) zeros_ = for_each_block(weights_.zero);

  out.prepare(all_panels, [&](const Expr& panel) {
    const auto for_each_column = [&](std::int64_t count, std::int64_t stride, const auto& write) {
      out.loop("element", count, [&](const Expr& element) {
        out.loop("column", width(), [&](const Expr& column) { write(Place{out, panel, column}, element * stride); });
      });
    };
    for_each_column(scales_ ? blocks_ : 0, padded_block_,
                    [&](const Place& place, const Expr& position) { pack_block_factors(place, position, out); });
    for_each_column(elements, positions_in_element(), [&](const Place& place, const Expr& first) {
      Expr element = code_to_pack(place, first);
      for (std::int64_t next = 1; next < positions_in_element(); ++next)
        element = element || shifted(Op::kShiftLeft, code_to_pack(place, first + next), shift_of(next));
      out.store(numbers_, element_offset(place, first), element);
    });
  });
}

}  // namespace tilewright
