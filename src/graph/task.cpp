#include "graph/task.h"

#include <algorithm>
#include <ostream>
#include <span>
#include <utility>

#include "ir/rewrite.h"
#include "support/hash.h"

namespace tilewright {

bool Task::is_constant(const Expr& value) const {
  const auto is_constant_input = [&](const Expr& load) {
    return load->id() < std::ssize(inputs) && inputs[load->id()].is_constant;
  };
  return !value->contains(Op::kSize) && !value->contains(Op::kChecked) &&
         std::ranges::all_of(collect(value, Op::kLoad), is_constant_input);
}

std::string task_key(const Task& task) {
  std::vector<std::uint64_t> words;
  const auto add_shape = [&](const Shape& shape) {
    words.push_back(shape.size());
    for (const Expr& extent : shape) words.push_back(extent->hash);
  };
  words.push_back(task.inputs.size());
  for (const TaskInput& input : task.inputs) {
    const std::uint64_t kind = 2U * std::to_underlying(input.keeping) + (input.is_constant ? 1U : 0U);
    words.insert(words.end(), {static_cast<std::uint64_t>(input.type.element), kind});
    add_shape(input.type.shape);
  }
  for (const Stage& stage : task.stages) {
    add_shape(stage.shape);
    words.push_back(stage.body->hash);
  }
  if (!task.arithmetic->is_float32()) words.push_back(hash_text(task.arithmetic->name));
  return to_hex(hash_bytes(std::as_bytes(std::span(words))));
}

std::ostream& operator<<(std::ostream& out, const Task& task) {
  if (!task.arithmetic->is_float32()) out << "in " << task.arithmetic->name << "\n";
  int id = 0;
  for (const TaskInput& input : task.inputs) {
    out << "t" << id++ << ": " << (is_packed(input.keeping) ? "packed " : "") << (input.is_constant ? "constant " : "")
        << input.type << "\n";
  }
  for (const Stage& stage : task.stages) out << "t" << id++ << ": " << stage.type() << " = " << stage.body << "\n";
  return out;
}

}  // namespace tilewright
