#include "graph/narrow/steps.h"

#include <utility>

#include "graph/narrow/channels.h"
#include "graph/narrow/functions.h"
#include "ir/approximations.h"
#include "support/error.h"

namespace tilewright {
namespace {

const Task& task_of(const Step& step) { return *std::get<RunTask>(step.action).task; }

}  // namespace

void set_task(Task task, Step& step) {
  auto& run = std::get<RunTask>(step.action);
  run.key = task_key(task);
  run.task = std::make_shared<const Task>(std::move(task));
}

void set_arithmetic(const LayerArithmetic& layer, Step& step, Graph& graph) {
  const Arithmetic* arithmetic = find_arithmetic(layer.arithmetic);
  check(arithmetic != nullptr, "a layer's arithmetic exists");
  if (arithmetic->is_float32()) return;
  Task task = task_of(step);
  if (!layer.channels.means.empty()) use_statistics(layer.channels, task, step, graph);
  task = with_cheaper_functions(std::move(task));
  task.arithmetic = arithmetic;
  set_task(std::move(task), step);
}

std::vector<bool> tensors_between_tasks(const Graph& graph) {
  std::vector<bool> is_between(graph.tensors.size());
  TensorIds escaping = graph.main.results;
  for_each_step(graph.main, [&](const Step& step) {
    if (std::holds_alternative<RunTask>(step.action)) {
      is_between[step.outputs[0]] = graph[step.outputs[0]].type.element == DType::kFloat32;
    } else {
      escaping.append_range(step.inputs);
    }
    for (const Block& nested : step.blocks) escaping.append_range(nested.results);
  });
  for (const TensorId id : escaping) is_between[id] = false;
  return is_between;
}

bool tolerates_bfloat16(const Arithmetic& arithmetic) {
  return arithmetic.factors == DType::kBFloat16 ||
         (arithmetic.factors == DType::kInt8 && !arithmetic.is_for_packed_weights);
}

bool tolerates_bfloat16(const Step& reader) { return tolerates_bfloat16(*task_of(reader).arithmetic); }

// Bytes are made from floats, so they gain only where the tensor is too large for a core's own caches.
bool gains_from_bfloat16(const Step& reader, const TensorType& input) {
  constexpr std::int64_t kElementsInCache = 1 << 17;
  return task_of(reader).arithmetic->factors == DType::kBFloat16 ||
         (tolerates_bfloat16(reader) && product(input.shape)->bounds.max > kElementsInCache);
}

void store_bfloat16(Step& step) {
  Task task = task_of(step);
  Expr& body = task.stages.back().body;
  body = bitcast(DType::kBFloat16, cast(DType::kUInt16, bits_of_nearest_bfloat16(body)));
  set_task(std::move(task), step);
}

void load_bfloat16(std::size_t input, Step& step) {
  Task task = task_of(step);
  task.inputs[input].type.element = DType::kBFloat16;
  const auto id = static_cast<int>(input);
  const auto widened = [&](const Exprs& indices) { return cast(DType::kFloat32, load(DType::kBFloat16, id, indices)); };
  for (Stage& stage : task.stages) stage.body = with_loads(stage.body, id, widened);
  set_task(std::move(task), step);
}

}  // namespace tilewright
