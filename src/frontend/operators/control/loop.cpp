#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <utility>

#include "frontend/onnx/open_block.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/control/appends.h"
#include "frontend/operators/control/branches.h"
#include "frontend/operators/control/loops.h"
#include "frontend/operators/control/ranks.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// A result of the body. One of any rank is taken at its highest.
Tensor padded_result(const Node& node, const Value& value) {
  const auto* any = as<AnyRank>(value);
  return any != nullptr ? any->padded : single_tensor(node, value);
}

// A short loop, one iteration after another, so that each knows all that its body computes from constants. Nothing if
// the loop is too long, or if only run time knows when it ends.
std::optional<Iteration> unrolled(const Node& node, const Expr& most, const Expr& start, const Values& initial,
                                  const LoopBody& body) {
  constexpr std::int64_t kMostUnrolledNodes = 4096;
  const std::int64_t last_node = node.nodes_lowered() + kMostUnrolledNodes;
  OpenBlock block(node.builder());
  Iteration last{.carried = initial, .go_on = start};
  std::vector<Tensors> stacks;
  std::int64_t iteration = 0;
  for (; (last.go_on && iteration < most).is(1); ++iteration) {
    if (node.nodes_lowered() + iteration > last_node) return std::nullopt;
    last = body(iteration, last.carried);
    stacks.resize(last.collected.size());
    for (const auto& [stack, item] : std::views::zip(stacks, last.collected))
      stack.push_back(reshaped(node, item, joined({1}, item.shape)));
  }
  if (iteration == 0 || !(last.go_on && iteration < most).is(0)) return std::nullopt;
  for (const auto& [whole, stack] : std::views::zip(last.collected, stacks)) whole = concatenated(node, stack, 0);
  Block steps = block.close({});
  splice(steps, node.builder());
  return last;
}

// A Loop's scan outputs. One of any rank is collected in its padded form, and its rank after all the others.
class ScanOutputs {
 public:
  Tensors to_collect(const Node& node, std::span<const Value> items) {
    Tensors tensors;
    Tensors ranks;
    any_ranks_.clear();
    for (const Value& item : items) {
      if (const auto* any = as<AnyRank>(item)) {
        any_ranks_.emplace(tensors.size(), any->ranks);
        ranks.push_back(scalar_tensor(node, DType::kInt64, any->rank));
      }
      tensors.push_back(padded_result(node, item));
    }
    tensors.append_range(ranks);
    return tensors;
  }

  Values from_stacks(const Node& node, const Tensors& stacks) const {
    auto item_ranks = stacks.end() - std::ssize(any_ranks_);
    Values outputs(stacks.begin(), item_ranks);
    for (const auto& [k, ranks] : any_ranks_) outputs[k] = stacked_at_any_rank(node, stacks[k], *item_ranks++, ranks);
    return outputs;
  }

 private:
  std::map<std::size_t, Dims> any_ranks_;  // By position.
};

Values lower_loop(const Node& node) {
  const GraphDef& body = node.graph("body");
  Values initial(node.values().begin() + std::min(node.input_count(), 2), node.values().end());
  if (body.outputs.size() <= initial.size()) {
    node.fail("its body has ", body.outputs.size(), " outputs, too few for the condition and ", initial.size(),
              " carried values");
  }
  const Expr most = node.has_input(0) ? scalar_of(node, node.input(0)) : Expr(Interval{}.max);
  const Expr start = node.has_input(1) ? condition_of(node, node.input(1)) : Expr(true);
  if ((most <= 0 || !start).is(1) && body.outputs.size() == initial.size() + 1) return initial;
  const bool only_counts = node.has_input(0) && !node.has_input(1);
  // Some exporters declare the iteration and the condition as lists of one.
  const auto argument = [&](int input, const Expr& value) {
    const bool is_list = std::cmp_less(input, body.inputs.size()) && body.inputs[input].type.shape &&
                         body.inputs[input].type.shape->size() == 1;
    return node.builder().from_elements(value.type(), is_list ? Dims{1} : Dims{}, {value});
  };
  const auto iterate = [&](const Expr& iteration, const Values& carried, const auto& collect) {
    Values inputs{argument(0, iteration), argument(1, true)};
    inputs.append_range(carried);
    const Values outputs = node.import_graph(body, inputs);
    const auto collected = outputs.begin() + 1 + std::ssize(carried);
    return Iteration{Values(outputs.begin() + 1, collected), collect(node, std::span(collected, outputs.end())),
                     only_counts ? Expr(true) : condition_of(node, padded_result(node, outputs.front()))};
  };
  if (node.reads_no_data()) {
    if (std::optional<Iteration> results = unrolled(node, most, start, initial, std::bind_back(iterate, tensors_among)))
      return outputs_of(*std::move(results));
  }
  ScanOutputs scan_outputs;
  // Each iteration gets these sequences empty, so it gives just what it appends.
  std::map<std::size_t, Value> growing;
  for (std::size_t k = 0; k < initial.size(); ++k) {
    const bool is_sequence = as<List>(initial[k]) != nullptr || as<PackedSequence>(initial[k]) != nullptr;
    if (is_sequence && only_appends(body, 2 + k, 1 + k))
      growing.emplace(k, std::exchange(initial[k], contained(List{outline_of(node, initial[k]).element, {}})));
  }
  Iteration results = looped(node, most, start, initial, [&](const Expr& iteration, const Values& carried) {
    Iteration next = iterate(iteration, carried, std::bind_front(&ScanOutputs::to_collect, &scan_outputs));
    for (const std::size_t k : growing | std::views::keys)
      next.appended.push_back(std::exchange(next.carried[k], carried[k]));
    return next;
  });
  for (auto appended = results.appended.begin(); const auto& [k, before] : growing)
    results.carried[k] = chained(node, before, *appended++);
  results.carried.append_range(scan_outputs.from_stacks(node, results.collected));
  return results.carried;
}

}  // namespace

void add_loop_operator(OperatorTable& table) { table.add("Loop", lower_loop, Halves::kKept); }

}  // namespace tilewright::frontend
