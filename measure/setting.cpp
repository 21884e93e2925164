#include "measure/setting.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_set>

#include "graph/interpreter.h"
#include "ir/interpreter.h"
#include "measure/worker/operands.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr double kOutlierShare = 0.001;
constexpr double kProbeOperations = 2e6;
constexpr int kMostCorners = 16;

// Kernels see a string as a handle.
DType stored_type(DType type) { return type == DType::kString ? DType::kInt64 : type; }

// Finds the tensors that reach a root, a logarithm, a power or a divisor.
class PositiveTensors {
 public:
  explicit PositiveTensors(const Task& task) {
    for (int stage = static_cast<int>(task.stages.size()) - 1; stage >= 0; --stage) {
      const Expr& body = task.stages[stage].body;
      if (contains(static_cast<int>(task.inputs.size()) + stage)) require(body);
      for (const Expr& root : collect(body, Op::kSqrt)) require(root[0]);
      for (const Expr& quotient : collect(body, Op::kDiv)) require(quotient[1]);
      for (const Expr& call : collect(body, Op::kMath)) {
        const MathFunction function = call->function();
        if (function == MathFunction::kLog || function == MathFunction::kPow) require(call[0]);
      }
    }
  }

  bool contains(int tensor) const { return tensors_.contains(tensor); }

 private:
  void require(const Expr& value) {
    const bool is_exp = value.op() == Op::kMath && value->function() == MathFunction::kExp;
    if (is_exp || value.op() == Op::kAbs || value.op() == Op::kSigmoid || !seen_.insert(value).second) return;
    if (value.op() == Op::kLoad) {
      tensors_.insert(value->id());
      return;
    }
    for (const Expr& operand : value->operands) require(operand);
  }

  std::set<int> tensors_;
  std::unordered_set<Expr> seen_;
};

RandomInput plain_operand(DType type, bool is_positive) {
  const auto between = [&](double low, double high) { return RandomInput{.type = type, .low = low, .high = high}; };
  if (is_float(type)) return is_positive ? between(0.5, 1.5) : between(-1, 1);
  // Such tensors are masks.
  if (type == DType::kBool || type == DType::kInt64) return is_positive ? between(1, 1) : between(0, 1);
  if (!is_integer(type)) return between(0, 3);  // The narrowest types have two bits.
  if (is_positive) return between(1, 127);
  return is_signed(type) ? between(-128, 127) : between(0, 255);
}

// Shrinks the weights of a long sum as trained ones are, so that what follows the sum is not saturated.
void scale_weights(const Workload& workload, const Expr& reduction, std::vector<RandomInput>& inputs) {
  double terms = 1;
  for (std::size_t i = 1; i < reduction->operands.size(); ++i) {
    terms *=
        static_cast<double>(std::max<std::int64_t>(evaluate_size(extent_of(reduction[i]), workload.size_values()), 1));
  }
  for (const TensorId id : loaded_tensors(reduction[0])) {
    if (id >= std::ssize(inputs) || !workload.task->inputs[id].is_constant) continue;
    RandomInput& input = inputs[id];
    if (!is_float(input.type) || input.low > 0) continue;
    input.high = std::min(input.high, 2 / std::sqrt(terms));
    input.low = -input.high;
  }
}

// The largest value that the tensors of a checked index may all hold.
std::int64_t largest_valid_index(const Expr& checked, const SizeValues& sizes) {
  Bindings bindings;
  for (const auto& [name, value] : sizes) bindings[name] = value;
  const Expr index = substitute(checked[0], bindings);
  const std::int64_t extent = substitute(checked[1], bindings).as_integer().value_or(1);
  const auto fits = [&](std::int64_t value) {
    return rewrite(index, [&](const Expr& part) {
             return part.op() == Op::kLoad ? std::optional(Expr::integer(part.type(), value)) : std::nullopt;
           })->bounds.max < extent;
  };
  std::int64_t largest = std::max<std::int64_t>(extent - 1, 0);
  while (largest > 0 && !fits(largest)) largest /= 2;
  return largest;
}

void limit_indices(const Workload& workload, std::vector<RandomInput>& inputs) {
  const Task& task = *workload.task;
  std::set<TensorId> limited;
  const std::function<void(const Expr&, double)> limit = [&](const Expr& index, double largest) {
    for (const TensorId id : loaded_tensors(index)) {
      if (id >= std::ssize(inputs)) {
        limit(task.stages[id - inputs.size()].body, std::min(largest, 1.0));
      } else if (is_integer(inputs[id].type)) {
        RandomInput& input = inputs[id];
        const bool may_grow = limited.insert(id).second && bytes_of(input.type) >= 4;
        input.low = 0;
        input.high = may_grow ? largest : std::min(input.high, largest);
      }
    }
  };
  for (const Stage& stage : task.stages) {
    for (const Expr& checked : collect(stage.body, Op::kChecked)) {
      limit(checked[0], static_cast<double>(largest_valid_index(checked, workload.size_values())));
    }
  }
}

// Whether the last bit of a float result can move an output by a whole step.
bool has_steps(const Task& task) {
  bool is_inexact = false;
  for (const Stage& stage : task.stages) {
    const auto rounds = [](const Expr& value) { return is_float(value.type()); };
    is_inexact = is_inexact || stage.body->contains(Op::kMath) || stage.body->contains(Op::kSigmoid) ||
                 std::ranges::any_of(collect(stage.body, Op::kReduce), rounds) ||
                 std::ranges::any_of(collect(stage.body, Op::kMul), rounds);
  }
  return is_inexact && (!is_float(task.output().element) || std::ranges::any_of(task.stages, [](const Stage& stage) {
           return stage.body->contains(Op::kRound) || stage.body->contains(Op::kFloor) ||
                  stage.body->contains(Op::kCeil);
         }));
}

// Steps through the indices in row-major order.
void advance(Dims& indices, const Dims& dims) {
  for (auto axis = std::ssize(dims) - 1; axis >= 0 && ++indices[axis] == dims[axis]; --axis) indices[axis] = 0;
}

Array in_row_major_order(const Array& stored, const Layout& layout) {
  if (layout == Layout{}) return stored;
  Array plain(stored.type(), stored.dims());
  const std::int64_t width = bytes_of(stored.type());
  const std::span<const std::byte> from = stored.bytes();
  const std::span<std::byte> to = plain.bytes();
  Dims indices(stored.dims().size());
  for (auto next = to.begin(); next != to.end(); advance(indices, stored.dims())) {
    next = std::ranges::copy(from.subspan(layout.offset(indices, stored.dims()) * width, width), next).out;
  }
  return plain;
}

std::vector<Array> inputs_of(const Workload& workload, const Setting& setting) {
  std::vector<Array> inputs;
  for (std::size_t i = 0; i < setting.inputs.size(); ++i) {
    const Dims dims = evaluate_sizes(workload.task->inputs[i].type.shape, workload.size_values());
    const Array stored(setting.inputs[i].type, dims);
    generate(setting.inputs[i], stored);
    inputs.push_back(in_row_major_order(stored, workload.layouts[i]));
  }
  return inputs;
}

bool reads_strings(const Task& task) {
  return std::ranges::any_of(task.inputs, [](const TaskInput& input) { return input.type.element == DType::kString; });
}

// A float that an integer cannot hold, such as the NaN from a random box's negative area, has no one right cast. In
// this task it throws InputError instead, as a bad index does.
Task with_checked_casts(Task task) {
  const std::function<Expr(const Expr&)> checked = [&](const Expr& body) {
    return rewrite(body, [&](const Expr& part) -> std::optional<Expr> {
      if (part.op() != Op::kCast || !is_float(part[0].type()) || !is_integer(part.type())) return std::nullopt;
      const Expr value = checked(part[0]);
      const Expr whole = cast(part.type(), value);
      const Expr fits = abs(cast(DType::kFloat64, value) - cast(DType::kFloat64, whole)) < 1.0;
      return whole + cast(part.type(), checked_index(cast(DType::kInt64, !fits), 1));
    });
  };
  for (Stage& stage : task.stages) stage.body = checked(stage.body);
  return task;
}

bool are_specified(const Task& checked, std::span<const Array> inputs, const SizeValues& sizes,
                   std::span<const std::int64_t> positions) {
  try {
    evaluate_elements(checked, inputs, sizes, positions);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::set<Dims> probe_indices(const Dims& dims, int count, Rng rng) {
  std::set<Dims> chosen;
  for (int i = 0; i < count; ++i) {
    Dims indices;
    for (const std::int64_t extent : dims) {
      const bool at_end = i < 2 ? i == 1 : rng.chance(0.5);
      indices.push_back(i < kMostCorners ? (at_end ? extent - 1 : 0) : rng.between(0, extent - 1));
    }
    chosen.insert(std::move(indices));
  }
  return chosen;
}

}  // namespace

Setting setting_for(const Workload& workload, const CpuTarget& target, Weights weights, const OperandRanges& ranges) {
  const Task& task = *workload.task;
  const SizeValues sizes = workload.size_values();
  Setting setting{.id = hash_text(workload.id()),
                  .output_type = stored_type(task.output().element),
                  .output_elements = element_count(evaluate_sizes(task.output().shape, sizes)),
                  .sizes = workload.sizes,
                  .threads = target.threads,
                  .flush_bytes = weights == Weights::kInMemory ? target.l3_bytes : 0,
                  .outlier_share = has_steps(task) ? kOutlierShare : 0};
  const PositiveTensors positive(task);
  Rng seeds(setting.id);
  for (int id = 0; const TaskInput& input : task.inputs) {
    RandomInput& operand =
        setting.inputs.emplace_back(plain_operand(stored_type(input.type.element), positive.contains(id++)));
    operand.elements = element_count(evaluate_sizes(input.type.shape, sizes));
    operand.seed = seeds.next();
  }
  for (const Stage& stage : task.stages) {
    for (const Expr& reduction : collect(stage.body, Op::kReduce)) scale_weights(workload, reduction, setting.inputs);
  }
  limit_indices(workload, setting.inputs);
  for (const auto& [position, range] : ranges) {
    constexpr std::int64_t kExactInDouble = std::int64_t{1} << 53;
    if (range.min < -kExactInDouble || range.max > kExactInDouble) continue;
    setting.inputs[position].low = static_cast<double>(range.min);
    setting.inputs[position].high = static_cast<double>(range.max);
  }
  return setting;
}

bool is_defined_on(const Workload& workload, const Setting& setting) {
  const bool is_small = workload.operations() + static_cast<double>(setting.output_elements) < kProbeOperations;
  try {
    if (is_small && !reads_strings(*workload.task)) {
      evaluate(*workload.task, inputs_of(workload, setting), workload.size_values());
    } else {
      probes_for(workload, setting);
    }
    return true;
  } catch (const OutOfBoundsError&) {
    return false;
  } catch (const InputError&) {
    return false;
  }
}

Probes probes_for(const Workload& workload, const Setting& setting) {
  const Task& task = *workload.task;
  if (setting.output_elements == 0 || reads_strings(task)) return {};

  const SizeValues sizes = workload.size_values();
  const std::vector<Array> inputs = inputs_of(workload, setting);
  const Dims dims = evaluate_sizes(task.output().shape, sizes);
  const double cost = workload.operations() / static_cast<double>(setting.output_elements);
  const int count = static_cast<int>(std::clamp(kProbeOperations / (cost + 1), 2.0 * kMostCorners, 256.0));
  const std::set<Dims> chosen = probe_indices(dims, count, Rng(setting.id));
  std::vector<std::int64_t> positions;
  for (const Dims& indices : chosen) positions.push_back(Layout{}.offset(indices, dims));
  const Array values = evaluate_elements(task, inputs, sizes, positions);

  const Task checked = with_checked_casts(task);
  const bool are_all_specified = std::ranges::equal(task.stages, checked.stages, {}, &Stage::body, &Stage::body) ||
                                 are_specified(checked, inputs, sizes, positions);
  const std::int64_t width = bytes_of(values.type());
  Probes probes;
  for (const auto& [i, indices] : std::views::enumerate(chosen)) {
    if (!are_all_specified && !are_specified(checked, inputs, sizes, std::array{positions[i]})) continue;
    probes.offsets.push_back(workload.layouts.back().offset(indices, dims));
    probes.values.append_range(values.bytes().subspan(i * width, width));
  }
  return probes;
}

}  // namespace tilewright
