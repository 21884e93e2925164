#include "graph/builder.h"

#include <algorithm>
#include <span>

#include "ir/algebra.h"
#include "ir/analysis.h"
#include "support/error.h"

namespace tilewright {
namespace {

// Tensors that hold shapes have one element for each axis, so only tensors this small are evaluated symbolically.
constexpr std::int64_t kLongestShape = 64;
// Along a chain of operators, each extent holds all those before it, and the work on them would grow with the square of
// its length. One of more nodes than this gets a symbol of its own, from which the next ones start afresh.
constexpr int kLargestExtent = 256;

Expr element_at(const Exprs::const_iterator& first, std::int64_t begin, std::int64_t end, const Expr& position) {
  if (end - begin == 1) return first[begin];
  const std::int64_t middle = begin + (end - begin) / 2;
  return select(position < middle, element_at(first, begin, middle, position),
                element_at(first, middle, end, position));
}

std::optional<Expr> unrolled(const Expr& reduction) {
  const Exprs axes = reduction_axes(reduction);
  Shape extents;
  std::ranges::transform(axes, std::back_inserter(extents), extent_of);
  const auto count = product(extents).as_integer();
  if (!count || *count > kLongestShape) return std::nullopt;
  Expr total = identity_of(reduction->reducer(), reduction.type());
  for (std::int64_t position = 0; position < *count; ++position) {
    const Exprs indices = unflatten_index(position, extents);
    Bindings at;
    for (std::size_t i = 0; i < axes.size(); ++i) at.emplace(axes[i]->name, indices[i]);
    total = combine(reduction->reducer(), total, substitute(reduction[0], at));
  }
  return total;
}

}  // namespace

Expr Tensor::operator()(Exprs indices) const {
  check(indices.size() == shape.size(), "a tensor takes one index for each axis");
  return load(type, id, std::move(indices));
}

GraphBuilder::GraphBuilder() { open_block(); }

Tensor GraphBuilder::tensor(TensorId id) const { return {id, graph_[id].type.element, graph_[id].type.shape}; }

Tensor GraphBuilder::parameter(TensorType type) {
  const TensorId id = graph_.add_tensor({.type = std::move(type)});
  open_blocks_.back().parameters.push_back(id);
  return tensor(id);
}

Tensor GraphBuilder::constant(Array data) {
  TensorType type{data.type(), Shape(data.dims().begin(), data.dims().end())};
  return tensor(graph_.add_tensor({.type = std::move(type), .constant = std::move(data)}));
}

Tensor GraphBuilder::compute(Shape shape, const std::function<Expr(const Exprs&)>& element) {
  for (Expr& extent : shape) {
    if (extent->tree_size > kLargestExtent && node_count(extent) > kLargestExtent) extent = bound_size(extent);
  }
  const Expr body = with_standard_reduction_axes(element(axes_of(shape)));
  const TensorIds inputs = loaded_tensors(body);
  const Tensor result = add_step({.action = Compute{body}, .inputs = inputs}, {{body.type(), std::move(shape)}})[0];
  if (std::ranges::all_of(inputs, [&](TensorId id) { return is_known(id); })) known_.insert(result.id);
  const auto has_body = [&](TensorId id) { return graph_[id].constant || bodies_.contains(id); };
  // A shape may be put together from sizes and data, and its other entries stay known.
  const bool may_be_shape =
      is_integer(result.type) && product(result.shape)->bounds.max <= kLongestShape && arithmetic_cost(body) <= 1;
  if (may_be_shape || std::ranges::all_of(inputs, has_body)) bodies_.emplace(result.id, body);
  return result;
}

Tensor GraphBuilder::from_elements(DType type, const Dims& dims, const Exprs& elements) {
  check(std::ssize(elements) == element_count(dims), "a tensor takes as many elements as it has");
  Exprs typed;
  for (const Expr& element : elements) typed.push_back(cast(type, element));
  if (std::ranges::all_of(typed, [](const Expr& element) { return element.op() == Op::kConstant; })) {
    const Array data(type, dims);
    for (std::int64_t i = 0; i < data.size(); ++i) {
      is_float(type) ? data.set_real(i, typed[i]->real) : data.set_integer(i, typed[i]->integer);
    }
    return constant(data);
  }
  const Shape shape(dims.begin(), dims.end());
  return compute(
      shape, [&](const Exprs& i) { return element_at(typed.cbegin(), 0, std::ssize(typed), flatten_index(i, shape)); });
}

std::vector<Tensor> GraphBuilder::add_step(Step step, const std::vector<TensorType>& outputs) {
  std::vector<Tensor> made;
  for (const TensorType& type : outputs) {
    step.outputs.push_back(graph_.add_tensor({.type = type}));
    made.push_back(tensor(step.outputs.back()));
  }
  if (step.origins.empty()) step.origins = {origin_};
  open_blocks_.back().steps.push_back(std::move(step));
  return made;
}

void GraphBuilder::require(Require requirement) {
  if (!requirement.condition.is(1)) add_step({.action = std::move(requirement)}, {});
}

// No model can use the name, because the importer's names for dimensions never start with '#'.
Expr GraphBuilder::fresh_size() { return size_symbol("#" + std::to_string(fresh_sizes_++)); }

Expr GraphBuilder::as_size(const Expr& value) {
  const Expr known = resolve(value);
  return reads_memory(known) || known->contains(Op::kChecked) ? bound_size(known) : known;
}

Expr GraphBuilder::bound_size(const Expr& value) {
  if (const auto bound = open_sizes_.back().find(value); bound != open_sizes_.back().end()) return bound->second;
  const Tensor scalar = compute({}, [&](const Exprs&) { return value; });
  const Expr symbol = fresh_size();
  add_step({.action = BindSize{symbol}, .inputs = {scalar.id}}, {});
  open_sizes_.back().emplace(value, symbol);
  return symbol;
}

Expr GraphBuilder::resolve(const Expr& expr) {
  return rewrite(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (!part->contains(Op::kLoad) && !part->contains(Op::kReduce)) return part;
    if (part.op() == Op::kLoad) return resolve_load(part);
    if (part.op() != Op::kReduce) return std::nullopt;
    const std::optional<Expr> flat = unrolled(part);
    return flat ? resolve(*flat) : part;
  });
}

Expr GraphBuilder::resolve_load(const Expr& load) {
  if (const auto known = resolved_.find(load); known != resolved_.end()) return known->second;
  Exprs indices;
  for (const Expr& index : load->operands) indices.push_back(resolve(index));
  const TensorInfo& source = graph_[load->id()];
  Expr value = with_operands(load, indices);
  if (const auto body = bodies_.find(load->id()); body != bodies_.end()) {
    const Expr inlined = resolve(Stage{source.type.shape, body->second}.at(indices));
    if (!inlined->contains(Op::kReduce)) value = inlined;
  } else if (source.constant && load.type() != DType::kString) {
    // A load on the side of a select that is not taken may be out of bounds.
    const std::int64_t position = flatten_index(indices, source.type.shape).as_integer().value_or(-1);
    if (position >= 0 && position < source.constant->size()) value = element_of(*source.constant, position);
  }
  return resolved_.emplace(load, value).first->second;
}

Exprs GraphBuilder::elements(const Tensor& tensor) {
  const std::int64_t count = evaluate_size(product(tensor.shape), {});
  Exprs values;
  for (std::int64_t i = 0; i < count; ++i) values.push_back(resolve(tensor(unflatten_index(i, tensor.shape))));
  return values;
}

GraphBuilder::Mark GraphBuilder::mark() const {
  return {open_blocks_.back().steps.size(), static_cast<TensorId>(graph_.tensors.size()), fresh_sizes_};
}

void GraphBuilder::rewind(const Mark& mark) {
  open_blocks_.back().steps.resize(mark.steps);
  std::erase_if(open_sizes_.back(), [&](const auto& bound) { return is_newer(bound.second, mark); });
}

bool GraphBuilder::is_newer(const Expr& expr, const Mark& mark) {
  const auto is_new_size = [&](const Expr& size) {
    return depends_on_data(size) && std::stoi(size->name.substr(1)) >= mark.fresh_sizes;
  };
  return std::ranges::any_of(collect(expr, Op::kSize), is_new_size) ||
         std::ranges::any_of(loaded_tensors(expr), [&](TensorId id) { return id >= mark.tensors; });
}

void GraphBuilder::open_block() {
  open_blocks_.emplace_back();
  open_sizes_.emplace_back();
}

Block GraphBuilder::close_block(const std::vector<Tensor>& results) {
  Block block = std::move(open_blocks_.back());
  open_blocks_.pop_back();
  open_sizes_.pop_back();
  for (const Tensor& result : results) block.results.push_back(result.id);
  return block;
}

Graph GraphBuilder::finish(const std::vector<Tensor>& outputs) && {
  check(open_blocks_.size() == 1, "every nested block is closed");
  graph_.main = close_block(outputs);
  return std::move(graph_);
}

bool depends_on_data(const Expr& size) {
  return std::ranges::any_of(collect(size, Op::kSize),
                             [](const Expr& symbol) { return symbol->name.starts_with('#'); });
}

}  // namespace tilewright
