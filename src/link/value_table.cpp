#include "link/value_table.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/core/arrays.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using bytecode::SizeId;
using bytecode::Storage;
using bytecode::ValueId;
using Known = SizeCompiler::Known;

// Whether the user would know the extent by its name.
bool is_named(const Expr& extent) { return extent.op() == Op::kSize && !extent->name.starts_with('#'); }

// A decoder's tables of embeddings and positions. A token reads one row of each, so the rest can stay in the file.
std::unordered_set<TensorId> tables_looked_up(const Graph& graph) {
  std::unordered_set<TensorId> tables;
  std::unordered_set<TensorId> others;
  if (!graph.is_decoder) return tables;
  for_each_step(graph.main, [&](const Step& step) {
    const auto* run = std::get_if<RunTask>(&step.action);
    if (run == nullptr) return;
    for (const Stage& stage : run->task->stages) {
      for (const Expr& load : collect(stage.body, Op::kLoad)) {
        if (load->id() >= std::ssize(step.inputs) || load.type() == DType::kString) continue;
        (load->contains(Op::kChecked) ? tables : others).insert(step.inputs[load->id()]);
      }
    }
  });
  std::erase_if(tables, [&](TensorId id) { return others.contains(id); });
  return tables;
}

}  // namespace

bytecode::Message& operator<<(bytecode::Message& message, std::string_view text) {
  message.texts.back() += text;
  return message;
}

bytecode::Message& operator<<(bytecode::Message& message, SizeId size) {
  message.sizes.push_back(size);
  message.texts.emplace_back();
  return message;
}

ValueTable::ValueTable(const Graph& graph, bytecode::Program& program, SizeCompiler& sizes, const StoreWeights& store)
    : graph_(graph),
      program_(program),
      sizes_(sizes),
      store_(store),
      values_(graph.tensors.size()),
      looked_up_(tables_looked_up(graph)) {
  constant(Array(DType::kUInt8, {0}));  // bytecode::kNoValue
  for (int output = 0; const TensorId id : graph.main.results) outputs_.emplace(id, output++);
  for_each_step(graph.main, [&](const Step& step) {
    if (std::holds_alternative<Loop>(step.action)) shared_.insert(step.inputs.begin() + 2, step.inputs.end());
    for (const Block& block : step.blocks) shared_.insert(block.results.begin(), block.results.end());
  });
}

ValueId ValueTable::operator[](TensorId id) {
  std::optional<ValueId>& value = values_[id];
  if (const std::optional<Array>& data = graph_[id].constant; data && !value)
    value = looked_up_.contains(id) ? cold_constant(*data) : constant(*data);
  if (!value) throw InternalError("a tensor is used before it is made");
  return *value;
}

ValueId ValueTable::constant(const Array& array) {
  const ValueId id = add_weights(array);
  program_.values[id].offset = store_(to_handles(array, strings_).bytes(), false);
  return id;
}

ValueId ValueTable::cold_constant(const Array& array) { return cold_.emplace_back(add_weights(array), array).first; }

void ValueTable::store_cold_constants() {
  for (const auto& [id, array] : std::exchange(cold_, {})) program_.values[id].offset = store_(array.bytes(), true);
}

ValueId ValueTable::at_offset(DType type, const Dims& dims, Storage storage, std::int64_t offset) {
  return add(
      {.type = type, .dims = sizes_.compile(Exprs(dims.begin(), dims.end())), .storage = storage, .offset = offset});
}

Array ValueTable::constant_data(TensorId id) {
  const std::optional<Array>& data = graph_[id].constant;
  if (!data) throw InternalError("only constants are packed");
  return data->size() == 0 ? zeroed_buffer(data->type(), 0) : to_handles(*data, strings_);
}

ValueId ValueTable::allocate(TensorId id, const std::string& where) {
  const auto output = outputs_.find(id);
  const ValueId value = allocate(graph_[id].type, where, output == outputs_.end() && !shared_.contains(id));
  if (output != outputs_.end()) std::get<bytecode::Allocate>(program_.body.back()).output = output->second;
  values_[id] = value;
  return value;
}

ValueId ValueTable::allocate(const TensorType& type, const std::string& where, bool may_use_arena) {
  bytecode::Value value{.type = type.element, .dims = sizes_.compile(type.shape), .where = where};
  if (may_use_arena && std::ranges::all_of(value.dims, [&](SizeId id) { return is_sure_before_run(id); })) {
    value.storage = Storage::kArena;
    value.lifetime.first = static_cast<std::uint32_t>(program_.body.size());
    return add(std::move(value));
  }
  const ValueId id = add(std::move(value));
  program_.body.emplace_back(bytecode::Allocate{id});
  return id;
}

ValueId ValueTable::receive(TensorId id, const std::string& where, Known known) {
  bytecode::SizeIds dims(graph_[id].type.shape.size());
  std::ranges::generate(dims, [&] { return sizes_.fresh(known); });
  return values_[id].emplace(add({.type = graph_[id].type.element, .dims = dims, .where = where}));
}

void ValueTable::adopt(TensorId id, const std::string& subject) {
  const auto& [element, shape] = graph_[id].type;
  const bytecode::SizeIds actual = program_.values[(*this)[id]].dims;
  std::vector<std::size_t> to_check;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    sizes_.is_unbound(shape[axis]) ? sizes_.bind(shape[axis], actual[axis]) : to_check.push_back(axis);
  }
  const bytecode::SizeIds expected = sizes_.compile(shape);
  bytecode::Message failure;
  failure << subject << " is " << name_of(element) << "[";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) failure << (axis > 0 ? "," : "") << actual[axis];
  failure << "], but the model expects " << name_of(element) << "[";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    failure << (axis > 0 ? "," : "");
    if (is_named(shape[axis])) failure << shape[axis]->name << "=";
    failure << expected[axis];
  }
  failure << "]";

  std::optional<SizeId> fits;
  for (const std::size_t axis : to_check) {
    const SizeId equal = sizes_.apply(bytecode::SizeOp::kEq, actual[axis], expected[axis]);
    fits = fits ? sizes_.apply(bytecode::SizeOp::kAnd, *fits, equal) : equal;
  }
  if (fits) check(*fits, std::move(failure));
}

void ValueTable::release(ValueId value) {
  bytecode::Value& entry = program_.values[value];
  if (entry.storage == Storage::kArena) entry.lifetime.last = static_cast<std::uint32_t>(program_.body.size() - 1);
  if (entry.storage == Storage::kDynamic) program_.body.emplace_back(bytecode::Release{value});
}

void ValueTable::check(SizeId condition, bytecode::Message failure) {
  const auto is_early = [&](SizeId id) { return sizes_.known(id) != Known::kInBody; };
  const bool hoist = depth_ == 0 && is_early(condition) && std::ranges::all_of(failure.sizes, is_early);
  (hoist ? program_.prologue : program_.body).emplace_back(bytecode::Check{condition, std::move(failure)});
}

std::vector<std::string> ValueTable::strings() const {
  std::vector<std::string> texts;
  for (StringHandle handle = 0; std::cmp_less(handle, strings_.size()); ++handle)
    texts.push_back(strings_.text(handle));
  return texts;
}

ValueId ValueTable::add(bytecode::Value value) {
  program_.values.push_back(std::move(value));
  return static_cast<ValueId>(program_.values.size() - 1);
}

ValueId ValueTable::add_weights(const Array& array) {
  return at_offset(array.type(), array.dims(), Storage::kWeights, 0);
}

bool ValueTable::is_sure_before_run(SizeId id) const {
  if (sizes_.known(id) == Known::kAlways) return program_.sizes[id] >= 0;
  return sizes_.known(id) == Known::kInPrologue && depth_ == 0;
}

}  // namespace tilewright
