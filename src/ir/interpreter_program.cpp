#include "ir/interpreter_program.h"

#include <algorithm>
#include <ranges>

#include "ir/interpreter.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using lanes::Word;

// The offset of an element that is out of bounds.
constexpr Word kNowhere = -1;

bool is_within(Word index, Word extent) { return index >= 0 && index < extent; }

// Adds one index to a partial offset.
lanes::Operation advance_offset(Word extent, Word stride) {
  return [=](Word* out, const Word* offsets, const Word* indices, int count) {
    for (int lane = 0; lane < count; ++lane) {
      const bool valid = offsets[lane] != kNowhere && is_within(indices[lane], extent);
      out[lane] = valid ? offsets[lane] + indices[lane] * stride : kNowhere;
    }
  };
}

void demand_elements(const LoadSource& source, Word offset, std::span<const Word> offsets, const Word* taken) {
  std::vector<std::int64_t> positions;
  for (std::size_t lane = 0; lane < offsets.size(); ++lane) {
    if (taken[lane] != 0 && (offset | offsets[lane]) >= 0) positions.push_back(offset + offsets[lane]);
  }
  source.demand(positions);
}

}  // namespace

StageProgram::StageProgram(const Stage& stage, const SizeValues& sizes, std::function<LoadSource(int id)> sources)
    : dims_(evaluate_sizes(stage.shape, sizes)), sizes_(sizes), find_source_(std::move(sources)) {
  for (std::size_t axis = 0; axis < dims_.size(); ++axis) {
    const Value coordinate = new_register(dims_[axis] == 1 ? Spread::kConstant : Spread::kVarying, 0);
    axes_[axis_name(axis)] = coordinate;
    coordinates_.push_back(coordinate.lanes);
  }
  branches_.push_back({.taken = constant(1)});
  result_ = in_every_lane(translate(stage.body));
}

void StageProgram::run(std::span<const std::int64_t> positions) {
  for (std::size_t lane = 0; lane < positions.size(); ++lane) {
    // Incrementing the previous lane's indices saves most divisions.
    const bool follows = lane > 0 && positions[lane] == positions[lane - 1] + 1;
    std::int64_t carry = follows ? 1 : positions[lane];
    for (std::size_t axis = dims_.size(); axis-- > 0;) {
      const Word total = carry + (follows ? coordinates_[axis][lane - 1] : 0);
      carry = total < dims_[axis] ? 0 : total / dims_[axis];
      coordinates_[axis][lane] = total - carry * dims_[axis];
    }
  }
  execute(loops_.front(), static_cast<int>(positions.size()));
}

void StageProgram::store(int first_lane, int count, const Array& output, std::int64_t position) const {
  const Word* values = result_.lanes + first_lane;
  if (output.type() == DType::kString) {
    std::transform(values, values + count, output.elements<std::string>().begin() + position,
                   [&](Word handle) { return strings_.at(handle); });
  } else {
    lanes::store(output.type(), output.bytes().data() + position * bytes_of(output.type()), values, count);
  }
}

void StageProgram::execute(const Instructions& instructions, int count) {
  for (const Instruction& instruction : instructions) instruction.run(instruction.is_uniform ? 1 : count);
}

StageProgram::Value StageProgram::new_register(Spread spread, std::size_t depth) {
  return {registers_.emplace_back().data(), spread, depth};
}

StageProgram::Value StageProgram::constant(Word word) {
  const Value value = new_register(Spread::kConstant, 0);
  std::fill_n(value.lanes, kBatch, word);
  return value;
}

StageProgram::Value StageProgram::in_every_lane(const Value& value) {
  if (value.spread != Spread::kUniform) return value;
  const Value wide = new_register(Spread::kVarying, value.depth);
  loops_[value.depth].push_back({[=](int count) { std::fill_n(wide.lanes, count, value.lanes[0]); }});
  return wide;
}

template <std::size_t N, typename Action>
StageProgram::Value StageProgram::emit(std::array<Value, N> operands, Action action) {
  const bool varies = std::ranges::contains(operands, Spread::kVarying, &Value::spread);
  const std::size_t depth = std::ranges::max(operands, {}, &Value::depth).depth;
  std::array<const Word*, N> inputs{};
  for (std::size_t k = 0; k < N; ++k) inputs[k] = (varies ? in_every_lane(operands[k]) : operands[k]).lanes;
  const Value result = new_register(varies ? Spread::kVarying : Spread::kUniform, depth);
  loops_[depth].push_back(
      {[=, action = std::move(action)](int count) { action(result.lanes, inputs, count); }, !varies});
  return result;
}

StageProgram::Value StageProgram::apply(lanes::Operation operation, const Value& a, const Value& b) {
  return emit<2>({a, b}, [operation = std::move(operation)](Word* out, const auto& in, int count) {
    operation(out, in[0], in[1], count);
  });
}

StageProgram::Value StageProgram::translate(const Expr& expr) {
  for (const Branch& branch : branches_) {
    if (const auto found = branch.known.find(expr); found != branch.known.end()) return found->second;
  }
  const Value value = translate_anew(expr);
  // A value that can fail was checked only for this branch's active lanes, so it is not reused outside the branch.
  const bool can_fail = expr->contains(Op::kLoad) || expr->contains(Op::kChecked);
  (can_fail ? branches_.back() : branches_.front()).known.emplace(expr, value);
  return value;
}

StageProgram::Value StageProgram::translate_anew(const Expr& expr) {
  switch (expr.op()) {
    case Op::kConstant:
      return constant(lanes::constant_word(expr));
    case Op::kSize:
      if (!sizes_.contains(expr->name)) throw InternalError(concat("the size '", expr->name, "' has no value"));
      return constant(sizes_.at(expr->name));
    case Op::kAxis:
      if (!axes_.contains(expr->name)) throw InternalError(concat("the axis '", expr->name, "' is not in scope"));
      return axes_.at(expr->name);
    case Op::kLoad:
      return translate_load(expr);
    case Op::kReduce:
      return translate_reduction(expr);
    case Op::kChecked:
      return translate_checked(expr);
    case Op::kSelect:
      return translate_select(expr);
    case Op::kSum:
      return translate_sum(expr);
    case Op::kVariable:
    case Op::kRead:
    case Op::kAcrossLanes:
    case Op::kDot:
    case Op::kShuffle:
      throw InternalError("a stage holds a part of a loop program");
    default:
      return apply(lanes::operation_of(expr), translate(expr->operands.front()), translate(expr->operands.back()));
  }
}

StageProgram::Value StageProgram::translate_sum(const Expr& sum) {
  Value total = constant(sum->integer);
  for (std::size_t k = 0; k < sum->operands.size(); ++k) {
    const auto factor = static_cast<std::uint64_t>(sum->coefficients[k]);
    total = emit<2>({total, translate(sum[k])}, [factor](Word* out, const auto& in, int count) {
      for (int lane = 0; lane < count; ++lane) out[lane] = static_cast<Word>(in[0][lane] + factor * in[1][lane]);
    });
  }
  return total;
}

StageProgram::Value StageProgram::translate_select(const Expr& select) {
  const Value condition = translate(select[0]);
  const auto translate_branch = [&](const Expr& branch, Word when) {
    const Value taken = emit<2>({branches_.back().taken, condition}, [when](Word* out, const auto& in, int count) {
      for (int lane = 0; lane < count; ++lane) out[lane] = in[0][lane] & (in[1][lane] ^ when ^ 1);
    });
    branches_.push_back({.taken = taken});
    const Value value = translate(branch);
    branches_.pop_back();
    return value;
  };
  return emit<3>({condition, translate_branch(select[1], 1), translate_branch(select[2], 0)},
                 [](Word* out, const auto& in, int count) {
                   for (int lane = 0; lane < count; ++lane) {
                     out[lane] = (in[1][lane] & -in[0][lane]) | (in[2][lane] & (in[0][lane] - 1));
                   }
                 });
}

StageProgram::Value StageProgram::translate_checked(const Expr& checked) {
  const auto check_lanes = [](Word* out, const auto& in, int count) {
    const auto [indices, extents, taken] = in;
    for (int lane = 0; lane < count; ++lane) {
      const bool valid = is_within(indices[lane], extents[lane]);
      if (!valid && taken[lane] != 0) {
        throw InputError(
            {.cause = concat("an index is out of range: ", indices[lane], " is not in [0, ", extents[lane], ")")});
      }
      out[lane] = valid ? indices[lane] : 0;
    }
  };
  return emit<3>({translate(checked[0]), translate(checked[1]), branches_.back().taken}, check_lanes);
}

StageProgram::Value StageProgram::translate_load(const Expr& load) {
  const LoadSource& from = source(load->id());
  const Dims& dims = from.data.dims();
  check(dims.size() == load->operands.size(), "a load has an index for each axis of its tensor");
  check(from.data.type() == (load.type() == DType::kString ? DType::kInt64 : load.type()),
        "a load has the type of its tensor");

  struct Addend {
    Value index;
    Word extent;
    Word stride;
  };
  std::vector<Addend> terms;
  for (Word stride = 1; const std::size_t axis : std::views::iota(0UZ, dims.size()) | std::views::reverse) {
    terms.push_back({translate(load[axis]), dims[axis], stride});
    stride *= dims[axis];
  }
  // Outer loops' terms are added first, and lane-uniform ones apart, so that most additions are hoisted from inner
  // loops.
  std::ranges::stable_sort(terms, {}, [](const Addend& term) { return term.index.depth; });
  Value uniform = constant(0);
  Value varying = uniform;
  for (const auto& [index, extent, stride] : terms) {
    Value& offset = index.spread == Spread::kVarying ? varying : uniform;
    offset = apply(advance_offset(extent, stride), offset, index);
  }
  uniform.spread = Spread::kConstant;  // Only its first lane is read, so it needs no broadcast.

  const auto read = [&from, load, data = from.data.bytes().data(), gather = lanes::gather_of(from.data.type())](
                        Word* out, const auto& in, int count) {
    const auto [base, offsets, taken] = in;
    if (from.demand) demand_elements(from, *base, {offsets, static_cast<std::size_t>(count)}, taken);
    if (gather(out, data, *base, offsets, count)) return;
    Word faults = 0;
    for (int lane = 0; lane < count; ++lane) faults |= (*base | offsets[lane]) & -taken[lane];
    if (faults < 0) throw OutOfBoundsError(concat(load, " is outside [", join(from.data.dims(), ","), "]"));
  };
  return emit<3>({uniform, varying, branches_.back().taken}, read);
}

StageProgram::Value StageProgram::translate_reduction(const Expr& reduction) {
  const Word start = lanes::reduction_start(reduction->reducer(), reduction.type());
  std::vector<std::pair<Word, std::string>> nest;
  for (const Expr& axis : reduction->operands | std::views::drop(1)) {
    nest.emplace_back(evaluate_size(extent_of(axis), sizes_), axis->name);
    if (nest.back().first <= 0) return constant(start);
  }
  std::ranges::sort(nest);  // With the longest loop innermost, the most is hoisted.

  const std::size_t depth = loops_.size() - 1;
  for (const auto& [extent, name] : nest) {
    check(axes_.emplace(name, new_register(Spread::kUniform, loops_.size())).second, "axes have distinct names");
    loops_.emplace_back();
  }
  const Value term = translate(reduction[0]);
  const bool is_uniform = term.spread != Spread::kVarying;
  const Value total = new_register(is_uniform ? Spread::kUniform : Spread::kVarying, depth);
  loops_[depth].push_back({[=](int count) { std::fill_n(total.lanes, count, start); }, is_uniform});
  loops_.back().push_back({[=, step = lanes::reduction_step(reduction->reducer(), reduction.type())](int count) {
                             step(total.lanes, total.lanes, term.lanes, count);
                           },
                           is_uniform});

  for (const auto& [extent, name] : nest | std::views::reverse) {
    Instructions body = std::move(loops_.back());
    loops_.pop_back();
    loops_.back().push_back({[extent, counter = axes_.at(name).lanes, body = std::move(body)](int count) {
      for (*counter = 0; *counter < extent; ++*counter) execute(body, count);
    }});
    axes_.erase(name);
  }
  for (Branch& branch : branches_) {
    std::erase_if(branch.known, [&](const auto& entry) { return entry.second.depth > depth; });
  }
  return apply(lanes::finish_reduction(reduction.type()), total, total);
}

const LoadSource& StageProgram::source(int id) {
  const auto [entry, is_new] = sources_.try_emplace(id);
  LoadSource& found = entry->second;
  if (is_new) found = find_source_(id);
  if (found.data.type() == DType::kString) {
    const Array handles(DType::kInt64, found.data.dims());
    std::ranges::transform(found.data.elements<std::string>(), handles.elements<Word>().begin(),
                           [&](const std::string& text) {
                             const auto [handle, is_unseen] = handles_.emplace(text, strings_.size());
                             if (is_unseen) strings_.push_back(text);
                             return handle->second;
                           });
    found.data = handles;
  }
  return found;
}

}  // namespace tilewright
