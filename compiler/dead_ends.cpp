#include "compiler/dead_ends.h"

#include <algorithm>
#include <ranges>

#include "frontend/onnx/model.h"
#include "support/format.h"
#include "support/text.h"

namespace tilewright {
namespace {

struct DeadEnds {
  Origin origin;
  std::vector<std::string> messages;
};

}  // namespace

void report_dead_ends(const Graph& graph, const Notes& listener) {
  constexpr std::ptrdiff_t kMostNodesShown = 5;
  std::vector<DeadEnds> by_node;
  for_each_step(graph.main, [&](const Step& step) {
    const auto* require = std::get_if<Require>(&step.action);
    if (require == nullptr || !require->guards_dead_end) return;
    auto node = std::ranges::find(by_node, step.origins.front(), &DeadEnds::origin);
    if (node == by_node.end()) node = by_node.insert(node, {step.origins.front()});
    if (!std::ranges::contains(node->messages, require->message)) node->messages.push_back(require->message);
  });
  for (const auto& [origin, messages] : by_node | std::views::take(kMostNodesShown)) {
    const std::int64_t others = std::ssize(messages) - 1;
    listener(printable(concat("some runs will end with an error at ",
                              frontend::describe_node(origin.node, origin.op_type), ": ", messages.back(),
                              others > 0 ? concat(" (and in ", count_of(others, "other case"), ")") : "")));
  }
  if (std::ssize(by_node) > kMostNodesShown)
    listener(
        concat("some runs will end with an error at ", count_of(std::ssize(by_node) - kMostNodesShown, "more node")));
}

}  // namespace tilewright
