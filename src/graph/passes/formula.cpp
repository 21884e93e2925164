#include "graph/passes/formula.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "ir/analysis.h"
#include "ir/interpreter.h"
#include "support/half.h"

namespace tilewright {
namespace {

// Smaller constants, such as biases and scales, are simply sources.
constexpr std::int64_t kFewestElements = 1 << 12;
constexpr int kMostNodes = 200;

// Sums depend on their order, functions are approximated, and some targets fuse an addition with a product.
bool rounds_alike_everywhere(const Expr& body) {
  const auto has = [&](Op kind) { return body->contains(kind); };
  const auto is_real = [](const Expr& addition) { return is_float(addition.type()); };
  return std::ranges::none_of(std::array{Op::kReduce, Op::kMath, Op::kSigmoid}, has) &&
         std::ranges::none_of(collect(body, Op::kAdd), is_real);
}

Expr load_source(const Array& source, const Exprs& indices, std::vector<Array>& sources) {
  const auto is_same = [&](const Array& other) {
    return other.bytes().data() == source.bytes().data() && other.type() == source.type() &&
           other.dims() == source.dims();
  };
  const auto number = std::ranges::find_if(sources, is_same) - sources.begin();
  if (number == std::ssize(sources)) sources.push_back(source);
  return load(source.type(), static_cast<int>(number), indices);
}

// In terms of the constants that have no formula themselves.
Formula expanded(const Graph& graph, const Stage& stage) {
  std::vector<Array> sources;
  const Expr body = with_loads(stage.body, [&](const Expr& part, const Exprs& indices) {
    const Formula* inner = graph[part->id()].formula.get();
    if (inner == nullptr) return load_source(graph[part->id()].constant.value(), indices, sources);
    const auto renumbered = [&](const Expr& source, const Exprs& at) {
      return load_source(inner->sources[source->id()], at, sources);
    };
    return Stage{inner->stage.shape, with_loads(inner->stage.body, renumbered)}.at(indices);
  });
  return {{stage.shape, body}, sources};
}

// A slice keeps only its own part of a source, as each gate does of an LSTM's weights.
Formula without_unread_parts(const Formula& whole, std::int64_t elements) {
  const Shape& shape = whole.stage.shape;
  const bool loads_are_in_bounds = !whole.stage.body->contains(Op::kSelect);
  std::vector<Array> sources;
  const Expr body = with_loads(whole.stage.body, [&](const Expr& read, const Exprs& indices) {
    const Array& source = whole.sources[read->id()];
    if (source.size() <= elements || !loads_are_in_bounds || !std::ranges::all_of(indices, is_regular_index))
      return load_source(source, indices, sources);
    const Array part = evaluate({shape, load(source.type(), 0, indices)}, [&](int) { return source; });
    return load_source(part, axes_of(shape), sources);
  });
  return {{shape, body}, sources};
}

std::optional<Formula> from_halves(const Array& floats) {
  for (const DType half : {DType::kBFloat16, DType::kFloat16}) {
    if (!fits_exactly(floats, half)) continue;
    const Array halves(half, {floats.size()});
    std::ranges::transform(floats.elements<float>(), halves.elements<std::uint16_t>().begin(),
                           [&](float value) { return narrow_to_half(half, value); });
    const Shape shape{floats.size()};
    return Formula{{shape, cast(DType::kFloat32, load(half, 0, axes_of(shape)))}, {halves}};
  }
  return std::nullopt;
}

// The first half of the elements is in the low nibbles, so that each half is widened with plain vector loads.
std::optional<Formula> from_nibbles(const Array& codes) {
  const std::span<const std::int8_t> bytes = codes.elements<std::int8_t>();
  const auto [least, most] = std::ranges::minmax(bytes);
  if (most - least > 15) return std::nullopt;
  const std::int64_t count = codes.size() / 2;
  const Array pairs(DType::kUInt8, {count});
  std::ranges::transform(
      bytes.first(count), bytes.last(count), pairs.elements<std::uint8_t>().begin(),
      [&](int low, int high) { return static_cast<std::uint8_t>((low - least) | (high - least) << 4); });
  const Shape shape{2, count};
  const Exprs at = axes_of(shape);
  const Expr pair = cast(DType::kInt32, load(DType::kUInt8, 0, {at[1]}));
  const Expr nibble = binary(Op::kShiftRight, pair, cast(DType::kInt32, 4 * at[0])) && 15;
  return Formula{{shape, cast(DType::kInt8, nibble + int{least})}, {pairs}};
}

}  // namespace

std::shared_ptr<const Formula> formula_of(const Graph& graph, const Stage& stage) {
  const std::int64_t elements = evaluate_size(product(stage.shape), {});
  if (elements < kFewestElements || !rounds_alike_everywhere(stage.body)) return nullptr;
  const Formula whole = expanded(graph, stage);
  if (!is_mostly_narrow(whole.sources) || node_count(whole.stage.body) > kMostNodes) return nullptr;
  if (std::ranges::contains(whole.sources, DType::kString, &Array::type)) return nullptr;
  Formula formula = without_unread_parts(whole, elements);
  std::int64_t stored = 0;
  for (const Array& source : formula.sources) stored += std::ssize(source.bytes());
  // A view that saves nothing is still kept, so that tied weights lead back to one source.
  if (stored > elements * bytes_of(stage.body.type())) return nullptr;
  return std::make_shared<const Formula>(std::move(formula));
}

bool fits_exactly(const Array& floats, DType half) {
  const bool fits = std::ranges::all_of(floats.elements<float>(), [&](float value) {
    return half == DType::kBFloat16 ? std::bit_cast<std::uint32_t>(value) << 16 == 0
                                    : widen_half(half, narrow_to_half(half, value)) == value;
  });
  floats.release_pages();
  return fits;
}

std::optional<Formula> compact_formula(const Array& constant) {
  if (constant.size() < kFewestElements) return std::nullopt;
  if (constant.type() == DType::kFloat32) return from_halves(constant);
  return bytes_of(constant.type()) == 1 && constant.size() % 2 == 0 ? from_nibbles(constant) : std::nullopt;
}

bool is_mostly_narrow(std::span<const Array> arrays) {
  if (arrays.empty()) return false;
  const DType type = std::ranges::max_element(arrays, {}, &Array::size)->type();
  return bytes_of(type) < bytes_of(DType::kFloat32) && type != DType::kBool;
}

}  // namespace tilewright
