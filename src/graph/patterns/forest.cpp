#include "graph/patterns/forest.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

std::int64_t half_bits(DType word) { return 4 * bytes_of(word); }

Stage keys_stage(const Forest& forest) {
  const Shape shape{forest.rows(), forest.keys()};
  const Exprs i = axes_of(shape);
  Expr key = Expr::integer(forest.word(), 0);
  for (std::int64_t which = forest.keys_per_feature; which-- > 0;) {
    const Expr feature = i[1] - which * forest.features;
    const Expr value = load(forest.examples.element, Forest::kExamples, {i[0], feature});
    key = select(feature < forest.features, forest.key_of(value, which), key);
  }
  return {shape, key};
}

Expr word_of(const Forest& forest, const Expr& node, int word) {
  return load(forest.word(), Forest::kNodes, {cast(DType::kInt64, node), word});
}

bool have_same_formulas(const Task& a, const Task& b) {
  return std::ranges::equal(a.stages, b.stages,
                            [](const Stage& x, const Stage& y) { return x.shape == y.shape && x.body == y.body; });
}

}  // namespace

Expr Forest::sign_bit() const { return binary(Op::kShiftLeft, Expr::integer(word(), 1), 2 * half_bits(word()) - 1); }

// Negative numbers have all their bits flipped, and the others their sign.
Expr Forest::key_of(const Expr& value, std::int64_t which) const {
  const DType signed_word = word() == DType::kUInt32 ? DType::kInt32 : DType::kInt64;
  const Expr negative =
      bitcast(word(), binary(Op::kShiftRight, bitcast(signed_word, value), 2 * half_bits(word()) - 1));
  return select(eq(value, value), binary(Op::kXor, bitcast(word(), value), negative || sign_bit()),
                Expr::integer(word(), which == 0 ? -1 : 0));
}

Expr Forest::value_of(const Expr& key) const {
  return bitcast(examples.element, select(key < sign_bit(), !key, key - sign_bit()));
}

Expr Forest::key_position(const Expr& link) const {
  return cast(DType::kInt64, link && Expr::integer(word(), (std::int64_t{1} << half_bits(word())) - 1));
}

Expr Forest::distance_to_child(const Expr& link) const {
  return cast(DType::kInt64, binary(Op::kShiftRight, link, half_bits(word())));
}

Task task_of(const Forest& forest) {
  const DType real = forest.examples.element;
  Task task{.inputs = {{forest.examples},
                       {{forest.word(), {forest.nodes, 2}}, true},
                       {{DType::kInt32, {forest.groups, forest.trees}}, true}},
            .stages = {keys_stage(forest)},
            .sizes = collect(forest.examples.shape, Op::kSize)};
  if (forest.values > 1) task.inputs.push_back({{real, forest.leaf_table}, true});

  const int keys = static_cast<int>(task.inputs.size());
  const auto reached = [&](const Exprs& at) {
    const int steps = static_cast<int>(task.stages.size()) - 1;
    return steps == 0 ? load(DType::kInt32, Forest::kRoots, {at[1], at[2]}) : load(DType::kInt32, keys + steps, at);
  };
  const Shape walks{forest.rows(), forest.groups, forest.trees};
  for (std::int64_t step = 0; step < forest.depth; ++step) {
    const Exprs i = axes_of(walks);
    const Expr node = reached(i);
    const Expr link = word_of(forest, node, 1);
    const Expr holds = word_of(forest, node, 0) < load(forest.word(), keys, {i[0], forest.key_position(link)});
    task.stages.push_back(
        {walks, node + cast(DType::kInt32, forest.distance_to_child(link)) + cast(DType::kInt32, holds)});
  }

  const Shape output{forest.rows(), forest.outputs()};
  const Exprs i = axes_of(output);
  const Expr tree = axis("r0", forest.trees);
  const Expr leaf = word_of(forest, reached({i[0], floor_div(i[1], forest.values), tree}), 0);
  const Expr value = forest.values == 1
                         ? bitcast(real, leaf)
                         : load(real, Forest::kLeaves, {cast(DType::kInt64, leaf), floor_mod(i[1], forest.values)});
  task.stages.push_back({output, reduce(forest.reducer, {tree}, value)});
  return task;
}

// The shapes give all but two choices, so it is enough to write the task again and compare.
std::optional<Forest> forest_in(const Task& task) {
  const auto is_table = [](const TaskInput& input) { return input.is_constant && input.type.shape.size() == 2; };
  if (task.inputs.size() <= Forest::kRoots || task.stages.size() < 2 ||
      !std::all_of(task.inputs.begin() + Forest::kNodes, task.inputs.end(), is_table))
    return std::nullopt;
  const TensorType& examples = task.inputs[Forest::kExamples].type;
  const Shape& roots = task.inputs[Forest::kRoots].type.shape;
  const auto columns_of = [](const Shape& shape) { return shape.size() == 2 ? shape[1].as_integer().value_or(0) : 0; };
  const std::int64_t keys = columns_of(task.stages.front().shape);
  const std::int64_t outputs = columns_of(task.output().shape);
  const bool has_reals = examples.element == DType::kFloat32 || examples.element == DType::kFloat64;
  if (!has_reals || examples.shape.size() != 2 || keys == 0 || outputs == 0 || product(roots).is(0))
    return std::nullopt;

  Forest forest{.examples = examples,
                .nodes = task.inputs[Forest::kNodes].type.shape[0]->integer,
                .groups = roots[0]->integer,
                .trees = roots[1]->integer,
                .depth = std::ssize(task.stages) - 2,
                .values = outputs / roots[0]->integer};
  if (task.inputs.size() > Forest::kLeaves) forest.leaf_table = task.inputs[Forest::kLeaves].type.shape;
  if (const std::optional<Expr> total = reduction_in(task.stages.back().body)) forest.reducer = (*total)->reducer();
  for (const std::int64_t keys_per_feature : {1, 2}) {
    forest.keys_per_feature = keys_per_feature;
    forest.features = (keys - 1) / keys_per_feature;
    if (have_same_formulas(task_of(forest), task)) return forest;
  }
  return std::nullopt;
}

}  // namespace tilewright
