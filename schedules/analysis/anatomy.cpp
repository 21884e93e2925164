#include "schedules/analysis/anatomy.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "graph/dataflow.h"
#include "ir/algebra.h"
#include "ir/analysis.h"
#include "schedules/arithmetic/product.h"
#include "schedules/instructions/words.h"

namespace tilewright {
namespace {

// The output's buffer comes straight after the inputs', so the earlier stages' move up by one.
Expr with_layouts(const Expr& body, const Workload& workload) {
  const std::vector<TaskInput>& inputs = workload.task->inputs;
  return with_loads(body, [&](const Expr& part, const Exprs& indices) {
    const int id = part->id();
    if (id >= std::ssize(inputs)) return load(part.type(), id + 1, indices);
    return load(part.type(), id, {workload.layouts[id].offset(indices, inputs[id].type.shape)});
  });
}

// Like the first input of the same rank, so that its vectors can be stored as they are.
std::vector<std::size_t> storage_order(std::size_t rank, const Workload& workload) {
  std::vector<std::size_t> order(rank);
  std::ranges::iota(order, 0);
  for (std::size_t id = 0; id < workload.task->inputs.size(); ++id) {
    const int inner = workload.layouts[id].inner_axis;
    if (inner < 0 || workload.task->inputs[id].type.shape.size() != rank) continue;
    std::rotate(order.begin() + inner, order.begin() + inner + 1, order.end());
    break;
  }
  return order;
}

std::optional<Window> window_in(const Expr& index, const Nest& root) {
  const Exprs reduced = root.reduced_axes();
  std::vector<Addend> terms = Polynomial(index).terms;
  std::erase_if(terms, [](const Addend& term) { return !term.product->contains(Op::kAxis); });
  if (terms.size() != 2) return std::nullopt;
  if (std::ranges::contains(reduced, terms[0].product)) std::swap(terms[0], terms[1]);
  const auto& [position, stride] = terms[0];
  const auto& [tap, dilation] = terms[1];
  if (!std::ranges::contains(root.axes, position) || !std::ranges::contains(reduced, tap)) return std::nullopt;
  if (stride <= 0 || dilation <= 0 || (stride != 1 && dilation != 1)) return std::nullopt;
  const Expr extent = max((extent_of(position) - 1) * stride + (extent_of(tap) - 1) * dilation + 1, 0);
  return Window{position, tap, stride, dilation, axis(position->name + tap->name, extent)};
}

// `indices` may hold windows. One counts only if the whole operand, its padding too, can be written over its span.
Operand operand_of(const Expr& value, const Exprs& indices, const Nest& root) {
  Operand operand{.value = value, .unwindowed = value};
  for (const Expr& index : indices) {
    const std::optional<Window> window = window_in(index, root);
    if (!window || !depends_on(operand.unwindowed, window->position) || !depends_on(operand.unwindowed, window->tap))
      continue;
    const std::optional<Expr> rewritten = over_span(operand.unwindowed, *window);
    if (!rewritten) continue;
    operand.unwindowed = *rewritten;
    operand.windows.push_back(*window);
  }
  return operand;
}

// Also turns a nest of products of bytes into one of words.
std::vector<Operand> take_operands(Nest& nest, const Stage& stage, const Instruction* instruction) {
  Exprs taps;
  for (const Operand& operand : operands_of(nest, stage))
    std::ranges::transform(operand.windows, std::back_inserter(taps), &Window::tap);
  nest = in_words(nest, taps, instruction);
  return operands_of(nest, stage);
}

// Reorders the local's axes so that its channels come last, where the root's vectors want them.
void prepare_for_window(Local& local, const Expr& read, Nest& root) {
  std::vector<std::size_t> order = local.storage_order;
  std::ranges::stable_partition(order, [&](std::size_t position) {
    const auto slides = [&](const Expr& tap) { return depends_on(read[position], tap); };
    return position == 0 || local.axes[position].is(0) || std::ranges::any_of(root.reduced_axes(), slides);
  });
  const auto reordered = [&](const Exprs& all) {
    return order | std::views::transform([&](std::size_t position) { return all[position]; }) |
           std::ranges::to<Exprs>();
  };
  const Expr channels_last = with_operands(read, reordered(read->operands));
  root = with_replaced(root, read, channels_last);
  local.axes = reordered(local.axes);
  local.is_read_past_edges = true;
  store_border(local, channels_last, root.writes[0].value);
}

Producer producer_of(Local& local, const Stage& stage, Nest& root, const Context& context,
                     const Instruction* instruction) {
  std::ranges::iota(local.storage_order, 0);
  // The scores of attention reach the root only through their softmax.
  if (const Exprs reads = loads_of(root.value(), local.buffer); !reads.empty())
    prepare_for_window(local, reads[0], root);

  Nest nest = canonical({.writes = {{load(local.value.type(), local.buffer, {0}), local.value}}}, context);
  nest.axes = local.axes;
  std::erase(nest.axes, Expr(0));
  std::vector<Operand> operands = take_operands(nest, stage, instruction);
  local.value = nest.value();
  return {std::move(nest), std::move(operands)};
}

// Bytes that the root only reads as floats are converted once, as they are produced.
void store_as_floats(Producer& producer, Anatomy& anatomy, const Stage& last) {
  const Exprs reads = loads_of(anatomy.roots[0].value(), producer.buffer());
  if (reads.size() != 1 || reads[0].type() != DType::kUInt8) return;
  const auto as_float = [](const Expr& byte) { return load(DType::kFloat32, byte->id(), byte->operands); };
  const Nest root = with_replaced(anatomy.roots[0], cast(DType::kFloat32, reads[0]), as_float(reads[0]));
  if (std::ranges::contains(root.loads(), reads[0])) return;

  Local& local = *std::ranges::find(anatomy.locals, producer.buffer(), &Local::buffer);
  local.value = cast(DType::kFloat32, local.value);
  if (local.border) local.border = cast(DType::kFloat32, *local.border);
  producer.nest.writes = {{as_float(producer.nest.destination()), local.value}};
  anatomy.buffers[local.buffer].type = DType::kFloat32;
  anatomy.roots[0] = root;
  anatomy.operands = operands_of(root, last);
}

}  // namespace

std::vector<Operand> operands_of(const Nest& root, const Stage& stage) {
  const std::optional<Expr> reduction = root.reduction();
  if (!reduction) return {};
  const Exprs indices = collect(stage.body, Op::kSum);
  const Expr& term = (*reduction)[0];
  if (is_contraction(*reduction)) return {operand_of(term[0], indices, root), operand_of(term[1], indices, root)};
  const Operand pooled = operand_of(term, indices, root);
  return pooled.windows.empty() ? std::vector<Operand>{} : std::vector{pooled};
}

void store_border(Local& local, const Expr& read, Expr& reader) {
  Expr inside = true;
  for (const auto& [index, axis] : std::views::zip(read->operands, local.axes)) {
    if (axis.is(0) && !index.is(0)) return;
    if (!axis.is(0)) inside = inside && 0 <= index && index < extent_of(axis);
  }
  for (const Expr& choice : collect(reader, Op::kSelect)) {
    if (choice[1] != read || !axes_in(choice[2]).empty()) continue;
    if (!std::ranges::is_permutation(conjuncts(inside), conjuncts(choice[0]))) continue;
    local.border = choice[2];
    reader = replace(reader, choice, read);
  }
}

std::optional<Expr> over_span(const Expr& value, const Window& window) {
  const auto& [position, tap, stride, dilation, span] = window;
  const Expr rewritten =
      substitute(value, {{position->name, dilation == 1 ? 0 : span}, {tap->name, dilation == 1 ? span : 0}});
  const bool is_same = substitute(rewritten, {{span->name, position * stride + tap * dilation}}) == value;
  return is_same ? std::optional(rewritten) : std::nullopt;
}

const Instruction* instruction_for(const Context& context, bool only_matrix) {
  const Arithmetic& arithmetic = context.arithmetic();
  return arithmetic.narrows_factors() ? instruction_for(arithmetic, context.target, only_matrix)
                                      : instruction_for_bytes(context.target, only_matrix);
}

Anatomy laid_out(const Context& context) {
  const Workload& workload = context.workload;
  const Task& task = *workload.task;
  Anatomy anatomy;
  for (const TaskInput& input : task.inputs) {
    anatomy.buffers.push_back({BufferRole::kInput, input.type.element, product(input.type.shape)});
  }
  const Stage& last = task.stages.back();
  const auto output = static_cast<int>(task.inputs.size());
  anatomy.buffers.push_back({BufferRole::kOutput, last.body.type(), product(last.shape)});
  if (product(last.shape).is(0)) return anatomy;

  for (const Stage& stage : std::span(task.stages).first(task.stages.size() - 1)) {
    anatomy.locals.push_back({static_cast<int>(anatomy.buffers.size()), axes_of(stage.shape),
                              with_layouts(stage.body, workload), storage_order(stage.shape.size(), workload)});
    anatomy.buffers.push_back({BufferRole::kScratch, stage.body.type()});
  }

  Nest root{.axes = axes_of(last.shape)};
  const Expr destination = load(last.body.type(), output, {workload.layouts.back().offset(root.axes, last.shape)});
  root.writes = {{destination, with_layouts(last.body, workload)}};
  std::erase(root.axes, Expr(0));
  anatomy.roots = {root};
  return anatomy;
}

Anatomy anatomy_of(const Context& context, const Instruction* instruction) {
  const Workload& workload = context.workload;
  const Task& task = *workload.task;
  const Stage& last = task.stages.back();
  Anatomy anatomy = laid_out(context);
  if (anatomy.roots.empty()) return anatomy;
  const Nest root = anatomy.roots[0];
  // Pieces along the outermost axis are phases of their own. Inner axes are cut within each work item.
  const bool stays_whole = root.reduction() || !anatomy.locals.empty() || workload.layouts.back().inner_axis >= 0;
  anatomy.roots = partition(root, stays_whole ? 0 : 1, context);
  for (auto [local, stage] : std::views::zip(anatomy.locals, task.stages)) {
    if (is_contraction(stage.body))
      anatomy.producer = producer_of(local, stage, anatomy.roots[0], context, instruction);
  }
  if (anatomy.locals.empty() || anatomy.producer) anatomy.operands = take_operands(anatomy.roots[0], last, instruction);
  if (anatomy.producer) store_as_floats(*anatomy.producer, anatomy, last);
  anatomy.contracts = anatomy.operands.size() == 2;
  const auto has_dots = [](const Nest& nest) { return nest.value()->contains(Op::kDot); };
  const auto narrows = [&](const Nest& nest) {
    return instruction != nullptr && context.arithmetic().narrows_factors() && is_matrix_product(nest, context);
  };
  anatomy.narrows = anatomy.contracts && narrows(anatomy.roots[0]);
  if (anatomy.producer) anatomy.producer->narrows = narrows(anatomy.producer->nest);
  if (has_dots(anatomy.roots[0]) || anatomy.narrows ||
      (anatomy.producer && (has_dots(anatomy.producer->nest) || anatomy.producer->narrows)))
    anatomy.instruction = instruction;
  return anatomy;
}

Exprs axes_shared_with_locals(Exprs axes, const Nest& root, const Anatomy& anatomy) {
  for (const Expr& load : root.loads()) {
    if (std::ranges::contains(anatomy.locals, load->id(), &Local::buffer)) {
      std::erase_if(axes, [&](const Expr& axis) { return !depends_on(load, axis); });
    }
  }
  return axes;
}

}  // namespace tilewright
