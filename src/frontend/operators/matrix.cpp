// Matrix products: MatMul, Gemm, GroupedMatMul and Einsum.
#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ranges>
#include <set>

#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Expr scaled(const Expr& value, float factor) {
  if (factor == 1 || is_float(value.type())) return value * factor;
  return cast(value.type(), cast(DType::kFloat64, value) * factor);
}

// With the last two swapped, if there are two.
Exprs oriented(bool is_transposed, Exprs axes) {
  if (is_transposed && axes.size() >= 2) std::swap(axes[axes.size() - 2], axes.back());
  return axes;
}

Tensor lower_gemm(const Node& node) {
  const Tensor& a = node.opset() < 29 ? node.input_of_rank(0, 2) : node.input_of_rank(0, 1, Node::kAnyRank);
  const Tensor& b = node.input_of_rank(1, 2);
  const bool trans_a = node.flag("transA");
  const bool trans_b = node.flag("transB");
  const Shape left = oriented(trans_a, a.shape);
  const Shape right = oriented(trans_b, b.shape);
  const int last = a.rank() - 1;
  const Expr k = axis("r0", same_extent(node, left[last], right[0], "cannot multiply ", a, trans_a ? " transposed" : "",
                                        " by ", b, trans_b ? " transposed" : "", ": the inner extents ", left[last],
                                        " and ", right[0], " differ"));
  const Shape shape = replaced(left, last, right[1]);
  const float beta = node.real("beta", 1);
  if (beta == 0) node.ignore_input(2);
  const std::optional<Tensor> c = beta == 0 ? std::nullopt : node.optional_input(2);
  if (c) require_broadcasts_to(node, *c, shape);
  return node.compute(shape, [&](const Exprs& i) {
    const Expr term = a(oriented(trans_a, replaced(i, last, k))) * b(oriented(trans_b, {k, i[last]}));
    const Expr total = scaled(sum({k}, term), node.real("alpha", 1));
    return c ? total + scaled(broadcast_at(*c, shape, i), beta) : total;
  });
}

Tensor lower_grouped_matmul(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 2);
  const Tensor& weights = node.input_of_rank(1, 3);
  const Tensor& groups = node.input_of_rank(2, 2);
  const std::optional<Tensor> bias = node.optional_input(3);
  const bool is_transposed = node.flag("transB");
  const Shape stack = oriented(is_transposed, weights.shape);
  const Expr k =
      axis("r0", same_extent(node, x.extent(1), stack[1], "cannot multiply ", x, " by the matrices of ", weights));
  require_shape(node, groups, {x.extent(0), groups.extent(1)}, "the table of group indices");
  if (bias) require_shape(node, *bias, {stack[0], stack[2]}, "the bias");
  node.require(0 < stack[0] || eq(product(groups.shape), 0), "there is no group to choose in ", weights);
  return node.compute({x.extent(0), groups.extent(1), stack[2]}, [&](const Exprs& i) {
    const Expr group = checked_index(cast(DType::kInt64, groups({i[0], i[1]})), stack[0]);
    const Expr total = sum({k}, x({i[0], k}) * weights(oriented(is_transposed, {group, k, i[2]})));
    return bias ? total + (*bias)({group, i[2]}) : total;
  });
}

// Einsum's subscripts, one for each axis: a letter, or -1, -2, ... from the back for the axes under an ellipsis.
using Labels = std::vector<int>;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

int letter_count(std::string_view term) {
  return static_cast<int>(term.size() - (term.contains(kEllipsis) ? kEllipsis.size() : 0));
}

Labels parse_term(const Node& node, std::string_view term, int elided) {
  Labels labels;
  const std::size_t ellipsis = term.find(kEllipsis);
  for (std::size_t position = 0; position < term.size(); ++position) {
    if (position == ellipsis) {
      for (int label = -elided; label < 0; ++label) labels.push_back(label);
      position += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(term[position])) != 0) {
      labels.push_back(term[position]);
    } else {
      node.fail("the term '", term, "' of its equation may hold only letters and one ellipsis");
    }
  }
  return labels;
}

struct Equation {
  std::vector<Labelled> operands;
  Labels output;
};

Equation parse_equation(const Node& node) {
  std::string text = node.text("equation");
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::string_view terms = std::string_view(text).substr(0, arrow);
  if (std::ranges::count(terms, ',') + 1 != node.input_count())
    node.fail("the equation '", text, "' does not have ", node.input_count(), " operands");

  Equation equation;
  std::map<int, int> uses;
  int most_elided = 0;
  for (const Tensor& tensor : node.inputs()) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int elided = tensor.rank() - letter_count(term);
    const Labels labels = parse_term(node, term, elided);
    if (labels.size() != tensor.shape.size()) node.fail("the term '", term, "' of its equation does not fit ", tensor);
    most_elided = std::max(most_elided, elided);
    for (const int label : labels) ++uses[label];
    equation.operands.push_back({tensor, labels});
  }
  if (arrow == std::string::npos) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) equation.output.push_back(label);
    }
    return equation;
  }
  equation.output = parse_term(node, std::string_view(text).substr(arrow + 2), most_elided);
  for (const int label : equation.output) {
    if (uses.erase(label) == 0)
      node.fail("the result of the equation '", text, "' has a letter that is new or repeated");
  }
  return equation;
}

// The product of the factors, summed over every label that is not in `kept`.
Labelled contracted(const Node& node, const std::vector<Labelled>& factors, const Labels& kept) {
  std::map<int, Expr> extents;
  for (const auto& [tensor, labels] : factors) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      Expr& extent = extents.emplace(labels[axis], 1).first->second;
      const std::optional<Shape> both = broadcast_shapes(node, {extent}, {tensor.extent(axis)});
      if (!both) node.fail("axis ", axis, " of ", tensor, " has the same letter as an axis of extent ", extent);
      extent = both->front();
    }
  }
  Shape shape;
  for (const int label : kept) shape.push_back(extents.at(label));
  const Tensor result = node.compute(shape, [&](const Exprs& i) {
    std::map<int, Expr> indices;
    for (std::size_t axis = 0; axis < kept.size(); ++axis) indices[kept[axis]] = i[axis];
    Exprs summed;
    for (const auto& [label, extent] : extents) {
      if (!indices.contains(label)) indices[label] = summed.emplace_back(axis(concat("r", summed.size()), extent));
    }
    Expr term = Expr::integer(factors[0].tensor.type, 1);
    for (const auto& [tensor, labels] : factors) {
      Exprs at;
      for (const int label : labels)
        at.append_range(broadcast_indices({tensor.shape[at.size()]}, {extents.at(label)}, {indices.at(label)}));
      term = term * tensor(at);
    }
    return sum(summed, term);
  });
  return {result, kept};
}

// Two operands to multiply, and the labels that something else still needs of them.
struct Pairing {
  std::size_t first = 0;
  std::size_t second = 0;
  Labels kept;
  double cost = 0;  // Of this product and all that follow it.
};

using Extents = std::map<int, double>;

Pairing pairing_of(const std::vector<Labels>& operands, std::size_t first, std::size_t second, Labels needed,
                   const Extents& extents) {
  // Storing an element costs as much as this many multiply-adds.
  constexpr double kStore = 16;
  for (std::size_t other = 0; other < operands.size(); ++other) {
    if (other != first && other != second) needed.append_range(operands[other]);
  }
  Pairing pairing{first, second};
  double terms = 1;
  double elements = 1;
  for (std::set<int> seen; const int label : std::array{operands[first], operands[second]} | std::views::join) {
    if (!seen.insert(label).second) continue;
    terms *= extents.at(label);
    if (!std::ranges::contains(needed, label)) continue;
    pairing.kept.push_back(label);
    elements *= extents.at(label);
  }
  pairing.cost = terms + kStore * elements;
  return pairing;
}

// The first product of the cheapest order. Among many operands, it is simply the cheapest product.
Pairing best_pairing(const std::vector<Labels>& operands, const Labels& output, const Extents& extents) {
  constexpr std::size_t kMostSearched = 6;
  std::optional<Pairing> best;
  for (std::size_t second = 1; second < operands.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first) {
      Pairing pairing = pairing_of(operands, first, second, output, extents);
      if (operands.size() > 2 && operands.size() <= kMostSearched) {
        std::vector<Labels> rest = operands;
        rest[first] = pairing.kept;
        rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(second));
        pairing.cost += best_pairing(rest, output, extents).cost;
      }
      if (!best || pairing.cost < best->cost) best = std::move(pairing);
    }
  }
  return best.value();
}

// Two operands at a time, summing over each label as soon as nothing else has it.
Tensor lower_einsum(const Node& node) {
  constexpr std::int64_t kOpenExtent = 128;
  auto [operands, output] = parse_equation(node);
  Extents extents;
  for (const auto& [tensor, labels] : operands) {
    for (const auto& [label, extent] : std::views::zip(labels, tensor.shape))
      extents[label] = std::max(extents[label], static_cast<double>(extent.as_integer().value_or(kOpenExtent)));
  }
  while (operands.size() > 2) {
    const Pairing next =
        best_pairing({std::from_range, operands | std::views::transform(&Labelled::labels)}, output, extents);
    operands[next.first] = contracted(node, {operands[next.first], operands[next.second]}, next.kept);
    operands.erase(operands.begin() + static_cast<std::ptrdiff_t>(next.second));
  }
  return contracted(node, operands, output).tensor;
}

}  // namespace

void add_matrix_operators(OperatorTable& table) {
  table.add("Einsum", lower_einsum);
  table.add("Gemm", lower_gemm);
  table.add("GroupedMatMul", lower_grouped_matmul);
  table.add("MatMul", [](const Node& node) { return matmul(node, node.input(0), node.input(1)); });
}

}  // namespace tilewright::frontend
