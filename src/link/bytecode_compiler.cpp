#include "link/bytecode_compiler.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "graph/patterns/cache_update.h"
#include "graph/ports.h"
#include "ir/algebra.h"
#include "link/step_sizes.h"
#include "link/unpacking_compiler.h"
#include "link/value_table.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using bytecode::SizeId;
using bytecode::SizeOp;
using bytecode::ValueId;

// For each step of a block, the tensors of that block that nothing needs afterwards. Results are in no list, and
// parameters that nothing reads are in the first.
std::vector<TensorIds> last_uses(const Block& block) {
  std::map<TensorId, std::size_t> last;
  for (const TensorId id : block.parameters) last[id] = 0;
  for (std::size_t position = 0; position < block.steps.size(); ++position) {
    const auto use = [&](const TensorIds& ids) {
      for (const TensorId id : ids) {
        if (const auto own = last.find(id); own != last.end()) own->second = position;
      }
    };
    const auto read_by = [&](const Step& reader) {
      use(reader.inputs);
      for (const Block& nested : reader.blocks) use(nested.results);
    };
    const Step& step = block.steps[position];
    read_by(step);
    for (const Block& nested : step.blocks) for_each_step(nested, read_by);
    for (const TensorId id : step.outputs) last[id] = position;
  }
  for (const TensorId id : block.results) last.erase(id);
  std::vector<TensorIds> dying(std::max<std::size_t>(block.steps.size(), 1));
  for (const auto& [id, position] : last) dying[position].push_back(id);
  return dying;
}

// The steps that may overwrite a cache's past, because nothing reads that afterwards.
std::map<const Step*, bytecode::ContinueCache> updates_in_place(const Graph& graph) {
  std::map<const Step*, bytecode::ContinueCache> updates;
  if (graph.caches.empty()) return updates;
  const std::vector<TensorIds> dying = last_uses(graph.main);
  for (const auto& [step, last_read] : std::views::zip(graph.main.steps, dying)) {
    const auto* run = std::get_if<RunTask>(&step.action);
    const std::optional<CacheUpdate> update = run != nullptr ? cache_update_in(*run->task) : std::nullopt;
    if (!update || !std::ranges::contains(last_read, step.inputs[update->past])) continue;
    const auto position = [](const TensorIds& ids, TensorId id) {
      return static_cast<std::uint32_t>(std::ranges::find(ids, id) - ids.begin());
    };
    const std::uint32_t present = position(graph.main.results, step.outputs[0]);
    if (present == graph.main.results.size()) continue;
    updates[&step] = {position(graph.main.parameters, step.inputs[update->past]), present,
                      static_cast<std::uint32_t>(update->axis), update->appends};
  }
  return updates;
}

// By what factor the sizes differ from those that a kernel was tuned at.
Expr remoteness(const Exprs& sizes, const Workload& tuned) {
  Expr factor = 1.0;
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    const Expr actual = cast(DType::kFloat64, max(sizes[k], 1));
    const Expr typical = static_cast<double>(std::max<std::int64_t>(tuned.sizes[k], 1));
    factor = factor * max(actual, typical) / min(actual, typical);
  }
  return factor;
}

bytecode::Port port_for(const std::string& name, const Shape& shape, ValueId value) {
  bytecode::Port port{.name = name, .value = value};
  for (const Expr& extent : shape) {
    port.shape.push_back(extent.as_integer().value_or(-1));
    port.dim_names.push_back(extent.op() == Op::kSize && !extent->name.starts_with('#') ? declared_name(extent->name)
                                                                                        : "");
  }
  return port;
}

class BytecodeCompiler {
 public:
  BytecodeCompiler(const Graph& graph, KernelSet& kernels, const StoreWeights& store, Packing packing)
      : graph_(graph),
        kernels_(kernels),
        sizes_(program_),
        values_(graph, program_, sizes_, store),
        unpacking_(graph, kernels, values_, sizes_, packing, program_.unpacking) {}

  bytecode::Program run() && {
    for (std::size_t k = 0; k < graph_.main.parameters.size(); ++k) add_input(k);
    add_steps(graph_.main);
    for (std::size_t k = 0; k < graph_.main.results.size(); ++k) {
      const TensorId id = graph_.main.results[k];
      program_.outputs.push_back(port_for(graph_.output_names[k], graph_[id].type.shape, values_[id]));
    }
    values_.store_cold_constants();
    program_.strings = values_.strings();
    return std::move(program_);
  }

 private:
  void add_input(std::size_t position) {
    const TensorId id = graph_.main.parameters[position];
    const std::string& name = graph_.input_names[position];
    const std::string where = concat("input '", name, "'");
    bytecode::Port port =
        port_for(name, graph_[id].type.shape, values_.receive(id, where, SizeCompiler::Known::kInPrologue));
    values_.adopt(id, where);
    if (const auto found = graph_.input_defaults.find(name); found != graph_.input_defaults.end()) {
      check(found->second.dims().size() == port.shape.size(), "a default has the rank of its input");
      port.default_value = values_.constant(found->second);
    }
    program_.inputs.push_back(std::move(port));
  }

  void add_steps(const Block& block) {
    const std::vector<TensorIds> dying = last_uses(block);
    for (std::size_t position = 0; position < dying.size(); ++position) {
      if (position < block.steps.size()) {
        const Step& step = block.steps[position];
        std::visit([&](const auto& action) { add(action, step, place_of(step.origins)); }, step.action);
      }
      for (const TensorId id : dying[position]) values_.release(values_[id]);
    }
  }

  // `arrive` emits the code that sets the block's parameters, and `leave` the code that reads its results.
  void add_nested(const Block& block, const std::function<void()>& arrive, const std::function<void()>& leave) {
    const SizeCompiler::Scope scope(sizes_);
    const std::size_t first_own_value = program_.values.size();
    values_.enter_block();
    arrive();
    add_steps(block);
    leave();
    for (const TensorId id : block.results) {
      if (values_[id] >= first_own_value) values_.release(values_[id]);
    }
    values_.leave_block();
  }

  static void add(const Compute& /*compute*/, const Step& /*step*/, const std::string& /*where*/) {
    throw InternalError("a graph is optimised before it is compiled to bytecode");
  }

  void add(const RunTask& task, const Step& step, const std::string& where) {
    const std::vector<const ModelKernel*> choices = kernels_.choices(step);
    if (!allocated_early_.contains(step.outputs[0])) values_.allocate(step.outputs[0], where);
    if (updates_in_place_.contains(&step) && choices[0]->kernel.run.front().is_skipped_in_place)
      continue_cache(updates_in_place_.at(&step), step);
    const SizeCompiler::Scope scope(sizes_);
    std::vector<std::size_t> exits;
    for (auto choice = choices.begin(); choice + 1 != choices.end(); ++choice) {
      const auto remoteness_of = [&](const ModelKernel* kernel) {
        return remoteness(task.sizes, kernel->use.workload);
      };
      Expr is_nearest = true;
      for (const ModelKernel* rival : std::span(choice + 1, choices.end())) {
        is_nearest = is_nearest && remoteness_of(*choice) <= remoteness_of(rival);
      }
      const std::size_t skip = jump_unless(sizes_.compile(is_nearest));
      add_kernel(**choice, task, step, where);
      exits.push_back(jump_unless(sizes_.compile(false)));
      land(skip);
    }
    add_kernel(*choices.back(), task, step, where);
    for (const std::size_t exit : exits) land(exit);
  }

  void continue_cache(bytecode::ContinueCache cache, const Step& update) {
    if (copies_.empty()) allocate_outputs_after(update);
    cache.copies = copies_[&update] = sizes_.fresh();
    program_.body.emplace_back(cache);
  }

  // A buffer that is refused has to be found before any cache changes, so the first update allocates the later outputs.
  void allocate_outputs_after(const Step& update) {
    const auto is_unbound = [&](const Expr& symbol) { return sizes_.is_unbound(symbol); };
    for (const Step& step : std::span(&update + 1, std::to_address(graph_.main.steps.end()))) {
      if (!std::holds_alternative<RunTask>(step.action)) continue;
      const TensorId id = step.outputs[0];
      if (!std::ranges::contains(graph_.main.results, id)) continue;
      if (std::ranges::any_of(collect(graph_[id].type.shape, Op::kSize), is_unbound)) continue;
      values_.allocate(id, place_of(step.origins));
      allocated_early_.insert(id);
    }
  }

  void add_kernel(const ModelKernel& chosen, const RunTask& task, const Step& step, const std::string& where) {
    const SizeCompiler::Scope scope(sizes_);
    const auto& [use, kernel, code_number] = chosen;
    const KernelCode& code = kernels_.code()[code_number];
    Bindings bindings;
    for (std::size_t k = 0; k < task.sizes.size(); ++k) bindings.emplace(task.task->sizes[k]->name, task.sizes[k]);

    bytecode::RunKernel run{.step = add_step_info({use.label, node_of(step), use.workload.id(),
                                                   use.workload.operations(), use.workload.bytes()}),
                            .buffers = packed_buffers(chosen, step),
                            .output = values_[step.outputs[0]],
                            .sizes = sizes_.compile(substitute(kernel.sizes, bindings))};
    if (!task.sizes.empty()) name_work(run.step, use.workload, bindings, run.output);
    bytecode::ValueIds temporaries;
    for (std::size_t k = 0; k < kernel.buffers.size(); ++k) {
      const Buffer& buffer = kernel.buffers[k];
      if (!code.used_to_run[k]) continue;
      if (buffer.role == BufferRole::kInput) run.buffers[k] = operand(step.inputs[k]);
      if (buffer.role == BufferRole::kOutput) run.buffers[k] = run.output;
      if (buffer.role != BufferRole::kTemporary) continue;
      run.buffers[k] = values_.allocate({buffer.type, {max(substitute(buffer.elements, bindings), 0)}}, where);
      temporaries.push_back(run.buffers[k]);
    }
    for (std::uint32_t function = code.first_phase; const Phase& phase : kernel.run) {
      SizeId items = sizes_.compile(substitute(phase.item_count(), bindings));
      if (phase.is_skipped_in_place && copies_.contains(&step))
        items = sizes_.apply(SizeOp::kMul, items, copies_.at(&step));
      run.phases.push_back({function++, items, sizes_.compile(substitute(phase.scratch_bytes, bindings))});
    }
    explain_bad_index(*task.task, bindings, where, run);
    program_.body.emplace_back(std::move(run));
    for (const ValueId temporary : temporaries) values_.release(temporary);
  }

  ValueId operand(TensorId id) {
    const std::optional<ValueId> widened = unpacking_.widened(id);
    return widened ? *widened : values_[id];
  }

  // An entry for each of the kernel's buffers, of which only the packed ones are set.
  bytecode::ValueIds packed_buffers(const ModelKernel& chosen, const Step& step) {
    const KernelCode& code = kernels_.code()[chosen.code];
    const std::vector<Buffer>& buffers = chosen.kernel.buffers;
    TensorIds sources;
    for (std::size_t k = 0; k < step.inputs.size(); ++k) {
      if (code.used_to_prepare[k]) sources.push_back(step.inputs[k]);
    }
    const auto [entry, is_new] = packed_.try_emplace({chosen.code, sources}, buffers.size(), bytecode::kNoValue);
    if (!is_new || chosen.kernel.prepare.empty()) return entry->second;
    const std::vector<Array> arrays =
        kernels_.pack(chosen, [&](std::size_t input) { return values_.constant_data(step.inputs[input]); });
    const bool stays_narrow = std::ranges::any_of(sources, [&](TensorId id) { return is_packed(graph_[id].keeping); });
    for (const TensorId id : stays_narrow ? sources : TensorIds{}) graph_[id].constant.value().release_pages();
    if (const auto unpacked = unpacking_.packed(chosen, step.inputs, arrays, stays_narrow))
      return entry->second = *unpacked;
    for (std::size_t k = 0; k < buffers.size(); ++k) {
      if (buffers[k].role != BufferRole::kPacked || !code.used_to_run[k]) continue;
      entry->second[k] = buffers[k].is_cold ? values_.cold_constant(arrays[k]) : values_.constant(arrays[k]);
    }
    return entry->second;
  }

  void explain_bad_index(const Task& task, const Bindings& bindings, const std::string& where,
                         bytecode::RunKernel& run) {
    Exprs checks;
    for (const Stage& stage : task.stages) checks.append_range(collect(stage.body, Op::kChecked));
    if (checks.empty()) return;
    run.bad_index << where << ": an index is out of range";
    bytecode::SizeIds extents;
    for (const Expr& checked : checks) {
      for (const TensorId input : loaded_tensors(checked[0])) {
        const ValueId value = std::cmp_less(input, task.inputs.size()) ? run.buffers[input] : bytecode::kNoValue;
        if (!std::ranges::contains(run.indices, value)) run.indices.push_back(value);
      }
      if (reads_memory(checked[1]) || checked[1]->contains(Op::kAxis)) continue;
      const SizeId extent = sizes_.compile(substitute(checked[1], bindings));
      if (std::ranges::contains(extents, extent)) continue;
      run.bad_index << (extents.empty() ? " for an extent of " : " or ") << extent;
      extents.push_back(extent);
    }
  }

  void add(const Call& call, const Step& step, const std::string& where) {
    const std::string label = step.origins.empty() ? call.routine : step.origins[0].op_type;
    bytecode::RunRoutine run{.step = add_step_info({label, node_of(step)}),
                             .routine = call.routine,
                             .options = call.options,
                             .outputs = receive(step.outputs, where),
                             .where = where};
    for (const TensorId id : step.inputs) run.inputs.push_back(values_[id]);
    program_.body.emplace_back(std::move(run));
    adopt_outputs(step, where);
  }

  void add(const BindSize& bind, const Step& step, const std::string& where) {
    const SizeId size = read_size(step.inputs[0]);
    bytecode::Message failure;
    values_.check(sizes_.apply(SizeOp::kLe, sizes_.compile(0), size),
                  failure << where << ": a computed size is negative: " << size);
    sizes_.bind(bind.symbol, size);
  }

  void add(const Require& require, const Step& /*step*/, const std::string& where) {
    bytecode::Message failure;
    failure << where << ": " << require.message;
    bool is_first = true;
    for (const Expr& symbol : collect(require.condition, Op::kSize)) {
      if (symbol->name.starts_with('#')) continue;
      failure << (std::exchange(is_first, false) ? "; here " : ", ") << symbol->name << " is "
              << sizes_.compile(symbol);
    }
    values_.check(sizes_.compile(require.condition), std::move(failure));
  }

  void add(const Branch& /*branch*/, const Step& step, const std::string& where) {
    const bytecode::ValueIds outputs = receive(step.outputs, where);
    const auto add_arm = [&](const Block& arm) { add_nested(arm, [] {}, [&] { share(arm.results, outputs); }); };
    const std::size_t to_else = jump_unless(read_size(step.inputs[0]));
    add_arm(step.blocks[0]);
    const std::size_t to_end = jump_unless(sizes_.compile(false));
    land(to_else);
    add_arm(step.blocks[1]);
    land(to_end);
    adopt_outputs(step, where);
  }

  // Between iterations the loop-carried tensors are held in the step's outputs, so a body may even swap them.
  void add(const Loop& /*loop*/, const Step& step, const std::string& where) {
    const Block& body = step.blocks[0];
    const std::size_t carried_count = step.inputs.size() - 2;
    const bytecode::ValueIds outputs = receive(step.outputs, where);
    const auto carried = std::span(outputs).first(carried_count);
    share(std::span(step.inputs).subspan(2), carried);
    for (const TensorId stack : std::span(step.outputs).subspan(carried_count)) start_empty(stack);
    const SizeId limit = read_size(step.inputs[0]);
    const SizeId go_on = read_size(step.inputs[1]);
    const SizeId iteration = sizes_.fresh();
    sizes_.copy(sizes_.compile(0), iteration);

    const auto top = static_cast<std::uint32_t>(program_.body.size());
    const std::size_t to_end =
        jump_unless(sizes_.apply(SizeOp::kAnd, go_on, sizes_.apply(SizeOp::kLt, iteration, limit)));
    const auto arrive = [&] {
      program_.body.emplace_back(bytecode::WriteSize{iteration, values_.allocate(body.parameters[0], where)});
      program_.body.emplace_back(bytecode::WriteSize{go_on, values_.allocate(body.parameters[1], where)});
      for (std::size_t k = 0; k < carried_count; ++k) {
        program_.body.emplace_back(bytecode::Share{carried[k], values_.receive(body.parameters[2 + k], where)});
        values_.release(carried[k]);
        values_.adopt(body.parameters[2 + k], concat(where, ": carried value ", k));
      }
    };
    add_nested(body, arrive, [&] {
      program_.body.emplace_back(bytecode::ReadSize{values_[body.results[0]], go_on});
      share(std::span(body.results).subspan(1), carried);
      for (std::size_t k = carried_count; k < outputs.size(); ++k) {
        program_.body.emplace_back(bytecode::Append{values_[body.results[1 + k]], outputs[k]});
      }
    });
    sizes_.copy(sizes_.apply(SizeOp::kAdd, iteration, sizes_.compile(1)), iteration);
    program_.body.emplace_back(bytecode::JumpUnless{sizes_.compile(false), top});
    land(to_end);
    adopt_outputs(step, where);
  }

  // A scan output starts with no iterations in it. Extents that only an iteration could tell are zero.
  void start_empty(TensorId stack) {
    const Shape& shape = graph_[stack].type.shape;
    const bytecode::SizeIds dims = program_.values[values_[stack]].dims;
    const auto is_unbound = [&](const Expr& symbol) { return sizes_.is_unbound(symbol); };
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      const bool is_zero = axis == 0 || std::ranges::any_of(collect(shape[axis], Op::kSize), is_unbound);
      sizes_.copy(sizes_.compile(is_zero ? 0 : shape[axis]), dims[axis]);
    }
    program_.body.emplace_back(bytecode::Allocate{values_[stack]});
  }

  bytecode::ValueIds receive(const TensorIds& ids, const std::string& where) {
    bytecode::ValueIds values;
    for (const TensorId id : ids) values.push_back(values_.receive(id, where));
    return values;
  }

  void adopt_outputs(const Step& step, const std::string& where) {
    for (std::size_t k = 0; k < step.outputs.size(); ++k) values_.adopt(step.outputs[k], concat(where, ": result ", k));
  }

  void share(std::span<const TensorId> from, std::span<const ValueId> to) {
    for (std::size_t k = 0; k < to.size(); ++k) program_.body.emplace_back(bytecode::Share{values_[from[k]], to[k]});
  }

  SizeId read_size(TensorId scalar) {
    const SizeId size = sizes_.fresh();
    program_.body.emplace_back(bytecode::ReadSize{values_[scalar], size});
    return size;
  }

  // Returns the jump, for `land` to give it its target.
  std::size_t jump_unless(SizeId condition) {
    program_.body.emplace_back(bytecode::JumpUnless{condition});
    return program_.body.size() - 1;
  }

  void land(std::size_t jump) {
    std::get<bytecode::JumpUnless>(program_.body[jump]).target = static_cast<std::uint32_t>(program_.body.size());
  }

  void name_work(std::uint32_t step, const Workload& workload, const Bindings& sizes, ValueId output) {
    const auto compiled = [&](const Expr& formula) {
      return sizes_.compile(cast(DType::kInt64, substitute(formula, sizes)));
    };
    program_.symbols.emplace_back(step_size_name(step, "operations"), compiled(workload.operations_formula()));
    program_.symbols.emplace_back(step_size_name(step, "bytes"), compiled(workload.bytes_formula()));
    for (const auto [axis, extent] : std::views::enumerate(program_.values[output].dims))
      program_.symbols.emplace_back(step_size_name(step, std::to_string(axis)), extent);
  }

  std::uint32_t add_step_info(bytecode::StepInfo info) {
    program_.steps.push_back(std::move(info));
    return static_cast<std::uint32_t>(program_.steps.size() - 1);
  }

  static std::string node_of(const Step& step) { return step.origins.empty() ? "" : step.origins[0].node; }

  const Graph& graph_;
  KernelSet& kernels_;
  bytecode::Program program_;
  SizeCompiler sizes_;
  ValueTable values_;
  UnpackingCompiler unpacking_;
  std::map<std::pair<std::size_t, TensorIds>, bytecode::ValueIds> packed_;  // By code and constants.
  const std::map<const Step*, bytecode::ContinueCache> updates_in_place_ = updates_in_place(graph_);
  std::map<const Step*, SizeId> copies_;  // For each of those so far: ContinueCache::copies.
  std::set<TensorId> allocated_early_;
};

}  // namespace

bytecode::Program compile_bytecode(const Graph& graph, KernelSet& kernels, const StoreWeights& store, Packing packing) {
  return BytecodeCompiler(graph, kernels, store, packing).run();
}

}  // namespace tilewright
