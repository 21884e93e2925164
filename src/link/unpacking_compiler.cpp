#include "link/unpacking_compiler.h"

#include "runtime/os/memory.h"
#include "support/arithmetic.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

using bytecode::Storage;
using bytecode::UnpackJob;
using bytecode::ValueId;

// A copy of less takes no more room than the code that would pack it.
constexpr std::int64_t kLeastSharedBytes = 1 << 10;

std::int64_t total_bytes(std::span<const Array> arrays) {
  std::int64_t total = 0;
  for (const Array& array : arrays) total += std::ssize(array.bytes());
  return total;
}

// Unpacking costs code and start-up time. Float32 weights never pay that, however much their kernels' forms grow them.
bool is_worth_unpacking(std::span<const Array> sources, std::span<const Array> results) {
  constexpr std::int64_t kLeastSaving = 32 << 10;
  const std::int64_t stored = total_bytes(sources);
  return is_mostly_narrow(sources) && total_bytes(results) - stored >= std::max(stored / 2, kLeastSaving);
}

// Returns the offset. A kernel may read a cache line of an empty buffer.
std::int64_t append(std::int64_t bytes, std::int64_t& total) {
  return std::exchange(total, total + std::max(round_up(bytes, kCacheLineBytes), kCacheLineBytes));
}

Workload workload_for(const Formula& formula) {
  Task task{.stages = {formula.stage}};
  for (const Array& source : formula.sources)
    task.inputs.push_back({{source.type(), Shape(source.dims().begin(), source.dims().end())}});
  return {std::make_shared<const Task>(task), task_key(task), std::vector<Layout>(task.inputs.size() + 1)};
}

}  // namespace

std::optional<ValueId> UnpackingCompiler::widened(TensorId id) {
  const TensorInfo& tensor = graph_[id];
  if (!tensor.formula || !is_worth_unpacking(tensor.formula->sources, {&tensor.constant.value(), 1}))
    return std::nullopt;
  const auto [value, is_new] = place(*tensor.constant);
  if (is_new) widen(*tensor.formula, value, unpacking_.jobs.emplace_back());
  return value;
}

std::optional<bytecode::ValueIds> UnpackingCompiler::packed(const ModelKernel& chosen, const TensorIds& inputs,
                                                            std::span<const Array> arrays, bool stays_narrow) {
  const KernelCode& code = kernels_.code()[chosen.code];
  const auto is_result = [&](std::size_t k) {
    return chosen.kernel.buffers[k].role == BufferRole::kPacked && code.used_to_run[k];
  };
  std::vector<Array> sources;
  std::vector<Array> results;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (k < inputs.size() && code.used_to_prepare[k]) sources.append_range(sources_of(inputs[k]));
    if (is_result(k)) results.push_back(arrays[k]);
  }
  const bool is_shared = packing_ == Packing::kAtLoad && total_bytes(results) >= kLeastSharedBytes;
  if (!is_shared && (stays_narrow || !is_worth_unpacking(sources, results))) return std::nullopt;

  bytecode::ValueIds read(arrays.size(), bytecode::kNoValue);
  bytecode::ValueIds buffers = read;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (!is_result(k)) continue;
    const auto [value, is_new] = place(arrays[k]);
    read[k] = value;
    if (is_new) buffers[k] = value;
  }
  if (std::ranges::all_of(buffers, [](ValueId value) { return value == bytecode::kNoValue; })) return read;

  UnpackJob& job = unpacking_.jobs.emplace_back();
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (code.used_to_prepare[k]) buffers[k] = input_for(inputs[k], job);
  }
  add_call(ship("pack_" + code.symbol, [&] { return chosen.kernel; }), buffers, job);
  return read;
}

std::vector<Array> UnpackingCompiler::sources_of(TensorId id) {
  return graph_[id].formula ? graph_[id].formula->sources : std::vector{values_.constant_data(id)};
}

std::pair<ValueId, bool> UnpackingCompiler::place(const Array& contents) {
  const auto bytes = contents.bytes();
  const auto [entry, is_new] = places_.try_emplace({hash_bytes(bytes, 1), hash_bytes(bytes, 2)});
  if (is_new) {
    entry->second = values_.at_offset(contents.type(), contents.dims(), Storage::kUnpacked,
                                      append(std::ssize(bytes), unpacking_.bytes));
  }
  return {entry->second, is_new};
}

ValueId UnpackingCompiler::transient(DType type, std::int64_t elements, UnpackJob& job) {
  return values_.at_offset(type, {elements}, Storage::kTransient,
                           append(elements * bytes_of(type), job.transient_bytes));
}

// Sources are cold, because no run reads them.
ValueId UnpackingCompiler::input_for(TensorId id, UnpackJob& job) {
  const TensorInfo& tensor = graph_[id];
  std::optional<Formula> formula;
  if (tensor.formula) {
    formula = *tensor.formula;
  } else if (is_packed(tensor.keeping)) {
    // The importer has given each 4-bit code a byte, and an exporter may have widened 16-bit floats.
    formula = compact_formula(tensor.constant.value());
  }
  if (!formula) return values_.cold_constant(values_.constant_data(id));
  const ValueId wide = transient(tensor.type.element, tensor.constant.value().size(), job);
  widen(*formula, wide, job);
  return wide;
}

void UnpackingCompiler::widen(const Formula& formula, ValueId result, UnpackJob& job) {
  const Workload workload = workload_for(formula);
  const Shipped& code = ship("widen_" + workload.task_key, [&] {
    Kernel kernel = kernels_.lower(workload);
    kernel.prepare.append_range(std::exchange(kernel.run, {}));
    return kernel;
  });
  bytecode::ValueIds buffers;
  for (const Array& source : formula.sources) buffers.push_back(values_.cold_constant(source));
  buffers.push_back(result);
  add_call(code, buffers, job);
}

const UnpackingCompiler::Shipped& UnpackingCompiler::ship(const std::string& symbol,
                                                          const std::function<Kernel()>& make) {
  const auto [entry, is_new] = shipped_.try_emplace(symbol);
  Shipped& code = entry->second;
  if (is_new) {
    code.kernel = make();
    code.first_phase = kernels_.add_unpacker(symbol, code.kernel);
  }
  return code;
}

void UnpackingCompiler::add_call(const Shipped& code, bytecode::ValueIds buffers, UnpackJob& job) {
  const auto& [kernel, first_phase] = code;
  const std::vector<bool> used = buffers_used(kernel, kernel.prepare);
  buffers.resize(kernel.buffers.size(), bytecode::kNoValue);
  for (std::size_t k = 0; k < buffers.size(); ++k) {
    const Buffer& buffer = kernel.buffers[k];
    if (used[k] && buffers[k] == bytecode::kNoValue && buffer.role != BufferRole::kScratch)
      buffers[k] = transient(buffer.type, evaluate_size(buffer.elements, {}), job);
  }
  const auto constant = [&](const Expr& size) { return sizes_.compile(evaluate_size(size, {})); };
  std::vector<bytecode::RunPhase> phases;
  for (std::uint32_t function = first_phase; const Phase& phase : kernel.prepare)
    phases.push_back({function++, constant(phase.item_count()), constant(phase.scratch_bytes)});
  job.kernels.push_back({std::move(buffers), std::move(phases)});
}

}  // namespace tilewright
