#include "graph/passes/formula.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/analysis.h"
#include "ir/interpreter.h"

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

bool is_mostly_narrow(std::span<const Array> arrays) {
  if (arrays.empty()) return false;
  const DType type = std::ranges::max_element(arrays, {}, &Array::size)->type();
  return bytes_of(type) < bytes_of(DType::kFloat32) && type != DType::kBool;
}

}  // namespace tilewright
