#include "frontend/operators/classical/distances.h"

#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Tensor lower_cdist(const Node& node) {
  const Tensor& a = node.input_of_rank(0, 2);
  const Tensor& b = node.input_of_rank(1, 2);
  if (!is_float(a.type) || a.type != b.type) node.fail("its inputs ", a, " and ", b, " must have one float type");
  const Tensor squares = squared_distances(node, a, b);
  const bool takes_root = node.choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean";
  return takes_root ? mapped(node, squares, [](const Expr& square) { return sqrt(square); }) : squares;
}

}  // namespace

// |a|^2 - 2ab + |b|^2 would be a GEMM, but it loses the digits of close rows, and those are the ones that matter.
Tensor squared_distances(const Node& node, const Tensor& a, const Tensor& b) {
  const Expr feature = axis(
      "r0", same_extent(node, a.extent(1), b.extent(1), "the rows of ", a, " and ", b, " must have the same length"));
  const Tensor columns = transposed(node, b, {1, 0});
  return node.compute({a.extent(0), b.extent(0)}, [&](const Exprs& i) {
    const Expr difference = a({i[0], feature}) - columns({feature, i[1]});
    return sum({feature}, difference * difference);
  });
}

void add_distance_operators(OperatorTable& table) { table.add_to_domain(kMicrosoftDomain, "CDist", lower_cdist); }

}  // namespace tilewright::frontend
