#include "accelerator/partition/chunks.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/analysis.h"

namespace tilewright::accelerator {
namespace {

// Far below the limit on a tensor, so that no chunk is refused for its size unless one row would be.
constexpr std::int64_t kMostChunkElements = std::int64_t{1} << 24;

bool is_open(const Expr& extent) { return extent->contains(Op::kSize); }

// The entries of `values` at the open axes of `shape`.
Exprs at_open_axes(const Shape& shape, const Exprs& values) {
  Exprs picked;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_open(shape[axis])) picked.push_back(values[axis]);
  }
  return picked;
}

// `values` with `replacements` at the open axes of `shape`.
Exprs with_open_axes(const Shape& shape, Exprs values, const Exprs& replacements) {
  for (std::size_t axis = 0, next = 0; axis < shape.size(); ++axis) {
    if (is_open(shape[axis])) values[axis] = replacements[next++];
  }
  return values;
}

// `values` with `last` at the last open axis of `shape`, and `others` at the open axes before it.
Exprs with_last_open_axis(const Shape& shape, const Exprs& values, const Expr& others, const Expr& last) {
  Exprs replacements(at_open_axes(shape, shape).size(), others);
  if (!replacements.empty()) replacements.back() = last;
  return with_open_axes(shape, values, replacements);
}

Expr row_at(const Shape& shape, const Exprs& indices) {
  return flatten_index(at_open_axes(shape, indices), at_open_axes(shape, shape));
}

// Estimated cycles, of all the products over one count of rows.
struct Costs {
  double per_chunk = 0;  // Launches, and loading the weights.
  double per_row = 0;
  std::int64_t widest_row = 1;
};

// Over n rows, chunks of c rows cost per_chunk * n / c, and on average waste c / 2 rows in the last chunk. The square
// root minimises the sum. It is rounded to a power of two, so that similar typical sizes share their tuned layers.
std::int64_t best_chunk_rows(const Costs& costs, std::int64_t rows) {
  const double best = std::sqrt(2 * static_cast<double>(rows) * costs.per_chunk / costs.per_row);
  const auto most = std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(rows), kMostChunkElements / costs.widest_row);
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max(std::min(best, static_cast<double>(most)), 1.0))));
}

}  // namespace

Expr rows_of(const Shape& shape) { return product(at_open_axes(shape, shape)); }

std::int64_t typical_value(const Expr& size, const SizeValues& typical) {
  SizeValues values;
  for (const Expr& symbol : collect(size, Op::kSize))
    values[symbol->name] = typical.contains(symbol->name) ? typical.at(symbol->name) : 1;
  return evaluate_size(size, values);
}

Chunking::Chunking(const Graph& graph, const SizeValues& typical, const emulator::Hardware& hardware) {
  const Chunking single_rows;
  const auto row_elements = [&](TensorId id) {
    return evaluate_size(product(single_rows.chunk_shape(graph[id].type.shape)), {});
  };
  std::unordered_map<Expr, Costs> all_costs;
  for (const Step& step : graph.main.steps) {
    const auto* compute = std::get_if<Compute>(&step.action);
    if (compute == nullptr) continue;
    const Shape& shape = graph[step.outputs[0]].type.shape;
    const std::optional<Expr> body = is_open(rows_of(shape)) ? single_rows.chunk_body(graph, step) : std::nullopt;
    if (!body) continue;
    Costs& costs = all_costs[rows_of(shape)];
    costs.widest_row = std::max(costs.widest_row, row_elements(step.outputs[0]));
    if (!is_contraction(compute->body)) continue;
    const auto macs = static_cast<double>(evaluate_size(reduced_terms({single_rows.chunk_shape(shape), *body}), {}));
    costs.per_row += macs / static_cast<double>(hardware.dim * hardware.dim);
    costs.per_chunk += static_cast<double>(hardware.launch);
    for (const TensorId id : step.inputs) {
      if (is_open(rows_of(graph[id].type.shape))) {
        costs.widest_row = std::max(costs.widest_row, row_elements(id));
      } else {
        costs.per_chunk += static_cast<double>(row_elements(id) * hardware.element_bytes()) / hardware.bus_bytes;
      }
    }
  }
  for (const auto& [rows, costs] : all_costs) {
    if (costs.per_row > 0)
      chunk_rows_[rows] = best_chunk_rows(costs, std::max<std::int64_t>(typical_value(rows, typical), 1));
  }
}

std::int64_t Chunking::chunk_rows(const Shape& shape) const {
  const auto chosen = chunk_rows_.find(rows_of(shape));
  return chosen != chunk_rows_.end() ? chosen->second : 1;
}

Shape Chunking::chunk_shape(const Shape& shape) const {
  return with_last_open_axis(shape, shape, 1, chunk_rows(shape));
}

Chunking::Location Chunking::locate(const Shape& shape, const Exprs& indices) const {
  const Expr row = row_at(shape, indices);
  return {floor_div(row, chunk_rows(shape)), with_last_open_axis(shape, indices, 0, floor_mod(row, chunk_rows(shape)))};
}

std::pair<Exprs, Expr> Chunking::indices_at(const Shape& shape, const Location& location) const {
  const Exprs extents = at_open_axes(shape, shape);
  if (extents.empty()) return {location.indices, true};
  const Expr row = location.chunk * chunk_rows(shape) + at_open_axes(shape, location.indices).back();
  return {with_open_axes(shape, location.indices, unflatten_index(row, extents)), row < rows_of(shape)};
}

// Each load of an open tensor must be at the output's own row. An axis holds its extent, so once those indices are
// replaced, any other use of an open axis or of a size leaves a size in the body.
std::optional<Expr> Chunking::chunk_body(const Graph& graph, const Step& step) const {
  const Shape& shape = graph[step.outputs[0]].type.shape;
  const Expr rows = rows_of(shape);
  const Expr row = row_at(shape, axes_of(shape));
  const Expr row_in_chunk = is_open(rows) ? at_open_axes(shape, axes_of(chunk_shape(shape))).back() : 0;
  bool reads_own_row = false;
  bool reads_other_rows = false;
  Expr body = with_loads(std::get<Compute>(step.action).body, [&](const Expr& original, const Exprs& indices) {
    const Shape& source = graph[original->id()].type.shape;
    if (is_open(rows_of(source)))
      (rows_of(source) == rows && row_at(source, indices) == row ? reads_own_row : reads_other_rows) = true;
    return load(original.type(), original->id(), with_last_open_axis(source, indices, 0, row_in_chunk));
  });
  if (reads_other_rows || reads_own_row != is_open(rows) || body->contains(Op::kSize)) return std::nullopt;
  return body;
}

}  // namespace tilewright::accelerator
