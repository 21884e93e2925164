#include "graph/graph.h"

#include <algorithm>
#include <ostream>

#include "support/error.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

void verify(const Graph& graph, const Block& block, std::vector<bool>& visible) {
  TensorIds made;
  const auto make = [&](TensorId id) {
    check(!visible[id] && !graph[id].constant, "a tensor is made once");
    visible[id] = true;
    made.push_back(id);
  };
  const auto use = [&](TensorId id) {
    if (!visible[id] && !graph[id].constant) throw InternalError(concat("t", id, " is used before it is made"));
  };
  std::ranges::for_each(block.parameters, make);
  for (const Step& step : block.steps) {
    std::ranges::for_each(step.inputs, use);
    if (const auto* compute = std::get_if<Compute>(&step.action)) {
      check(compute->body.type() == graph[step.outputs[0]].type.element, "a stage has the type of its tensor");
      for (const Expr& load : collect(compute->body, Op::kLoad)) {
        const TensorType& type = graph[load->id()].type;
        check(load.type() == type.element && load->operands.size() == type.shape.size(), "a load fits its tensor");
        check(std::ranges::contains(step.inputs, load->id()), "a step lists the tensors that it loads");
      }
    }
    for (const Block& nested : step.blocks) verify(graph, nested, visible);
    std::ranges::for_each(step.outputs, make);
  }
  std::ranges::for_each(block.results, use);
  for (const TensorId id : made) visible[id] = false;
}

std::string declarations(const Graph& graph, const TensorIds& ids) {
  std::vector<std::string> parts;
  for (const TensorId id : ids) parts.push_back(concat("t", id, ": ", graph[id].type));
  return join(parts, ", ");
}

void print(std::ostream& out, const Graph& graph, const Block& block, const std::string& indent) {
  out << indent << "takes " << declarations(graph, block.parameters) << "\n";
  for (const Step& step : block.steps) {
    out << indent << declarations(graph, step.outputs) << " = ";
    std::visit(Overloaded{
                   [&](const Compute& a) { out << a.body; },
                   [&](const RunTask& a) { out << "task " << a.key; },
                   [&](const Call& a) { out << a.routine; },
                   [&](const BindSize& a) { out << "bind " << a.symbol; },
                   [&](const Require& a) { out << "require " << a.condition; },
                   [&](const Branch&) { out << "branch"; },
                   [&](const Loop&) { out << "loop"; },
               },
               step.action);
    out << " from " << join(step.inputs, ", ") << "\n";
    for (const Block& nested : step.blocks) print(out, graph, nested, indent + "  ");
  }
  out << indent << "gives " << join(block.results, ", ") << "\n";
}

}  // namespace

TensorId Graph::add_tensor(TensorInfo info) {
  tensors.push_back(std::move(info));
  return static_cast<TensorId>(tensors.size()) - 1;
}

void for_each_step(const Block& block, const std::function<void(const Step&)>& visit) {
  for (const Step& step : block.steps) {
    visit(step);
    for (const Block& nested : step.blocks) for_each_step(nested, visit);
  }
}

void for_each_block(Block& block, const std::function<void(Block&)>& visit) {
  for (Step& step : block.steps) {
    for (Block& nested : step.blocks) for_each_block(nested, visit);
  }
  visit(block);
}

Expr element_of(const Array& constant, std::int64_t position) {
  return is_float(constant.type()) ? Expr::real(constant.type(), constant.real_at(position))
                                   : Expr::integer(constant.type(), constant.integer_at(position));
}

TensorIds loaded_tensors(const Expr& expr) {
  TensorIds ids;
  for (const Expr& load : collect(expr, Op::kLoad)) {
    if (!std::ranges::contains(ids, load->id())) ids.push_back(load->id());
  }
  return ids;
}

void verify(const Graph& graph) {
  std::vector<bool> visible(graph.tensors.size());
  verify(graph, graph.main, visible);
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  print(out, graph, graph.main, "");
  return out;
}

}  // namespace tilewright
