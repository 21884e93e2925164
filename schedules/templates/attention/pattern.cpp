#include "schedules/templates/attention/pattern.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "ir/analysis.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr std::int64_t kLongestHead = 1024;

bool has_one_axis(const std::optional<Expr>& reduction, Reducer reducer) {
  return reduction && (*reduction)->reducer() == reducer && (*reduction)->operands.size() == 2 &&
         reduction->type() == DType::kFloat32;
}

bool is_head_axis(const Expr& axis) { return extent_of(axis).as_integer().value_or(kLongestHead + 1) <= kLongestHead; }

// What a score is masked by: conditions under which it is more than minus infinity, outermost first, and addends.
struct Masks {
  Exprs conditions;
  Exprs addends;

  void add(const Expr& score) {
    const auto is_hidden = [](const Expr& side) { return side.as_real() == -INFINITY; };
    const auto has_product = [](const Expr& part) { return part->contains(Op::kVariable); };
    if (score.op() == Op::kAdd) {
      for (const Expr& term : score->operands) {
        if (!has_product(term) && term.op() != Op::kConstant) addends.push_back(term);
        add(term);
      }
    } else if (score.op() == Op::kSelect && !has_product(score[0]) && (is_hidden(score[1]) || is_hidden(score[2]))) {
      conditions.append_range(conjuncts(is_hidden(score[2]) ? score[0] : !score[0]));
      add(score[is_hidden(score[2]) ? 1 : 2]);
    }
  }

  // Exporters mask with the lowest finite number. That hides a key only from a row that has seen a better one.
  Expr may_count() const {
    const Expr hiding = select(AttentionPattern::peak() > -1e30F, -1e38F, kLowest);
    Expr counts = true;
    for (const Expr& addend : addends) counts = counts && !(addend < hiding);
    for (const Expr& condition : conditions | std::views::reverse) counts = select(condition, counts, false);
    return counts;
  }
};

// A mask that may be broadcast along the keys is read at min(key, last), for which a vector would have to be gathered.
Expr without_gathers(const Expr& value, const Expr& key) {
  return with_loads(value, [&](const Expr& part, const Exprs& indices) {
    Expr element = with_operands(part, indices);
    for (const Expr& index : indices) {
      if (index.op() != Op::kMin || (index[0] != key && index[1] != key)) continue;
      const Expr& last = index[index[0] == key ? 1 : 0];
      return select(key < last, replace(element, index, key), replace(element, index, last));
    }
    return element;
  });
}

class Matcher {
 public:
  explicit Matcher(const Task& task) : task_(task) {}

  std::optional<AttentionPattern> match() && {
    if (!match_softmax() || !match_scores() || !match_result() || !match_axes()) return std::nullopt;
    Masks masks;
    masks.add(found_.score);
    found_.visible = range_where(masks.conditions, found_.key);
    found_.score = without_gathers(assuming(found_.visible.implied, found_.score), found_.key);
    found_.may_count = without_gathers(assuming(found_.visible.implied, masks.may_count()), found_.key);
    return std::move(found_);
  }

 private:
  const Stage* stage_of(const Expr& value) const {
    const std::int64_t stage = value.op() == Op::kLoad ? value->id() - std::ssize(task_.inputs) : -1;
    return stage < 0 ? nullptr : &task_.stages[stage];
  }

  Exprs loads_of_stages(const Expr& value) const {
    Exprs loads = collect(value, Op::kLoad);
    std::erase_if(loads, [&](const Expr& load) { return stage_of(load) == nullptr; });
    return loads;
  }

  // With the element-wise stages written out.
  Expr expanded(const Expr& value) const {
    return with_loads(value, [&](const Expr& part, const Exprs& indices) {
      const Stage* stage = stage_of(part);
      const bool is_kept = stage == nullptr || stage->body->contains(Op::kReduce);
      return is_kept ? with_operands(part, indices) : expanded(stage->at(indices));
    });
  }

  // What a load of a reducing stage stands for, with this name for the axis of its reduction.
  std::optional<Expr> reduced(const Expr& load, Reducer reducer, const std::string& name) const {
    const Stage* stage = stage_of(load);
    const std::optional<Expr> reduction = stage != nullptr ? reduction_in(stage->body) : std::nullopt;
    if (!has_one_axis(reduction, reducer)) return std::nullopt;
    const Expr& own = (*reduction)[1];
    return expanded(
        Stage{stage->shape, substitute(stage->body, {{own->name, axis(name, extent_of(own))}})}.at(load->operands));
  }

  bool match_softmax() {
    const Stage& last = task_.stages.back();
    found_.output = axes_of(last.shape);
    const int id = static_cast<int>(task_.inputs.size() + task_.stages.size()) - 1;
    const std::optional<Expr> result = reduced(load(last.body.type(), id, found_.output), Reducer::kSum, "key");
    if (!result || !is_contraction(*result)) return false;
    const Expr weighted = reduction_in(*result).value();
    found_.key = weighted[1];
    found_.values = weighted[0][1];
    found_.result = replace(*result, weighted, AttentionPattern::weighted());
    power_ = weighted[0][0];
    if (power_.op() != Op::kMath || power_->function() != MathFunction::kExp || power_[0].op() != Op::kSub)
      return false;

    found_.score = power_[0][0];
    const std::optional<Expr> peak = reduced(power_[0][1], Reducer::kMax, "key");
    const Expr largest = reduce(Reducer::kMax, {found_.key}, found_.score);
    if (!peak || (*peak != largest && (peak->op() != Op::kMax || (*peak)[0] != largest))) return false;
    found_.floor = *peak == largest ? kLowest : max((*peak)[1], kLowest);
    return loads_of_stages(found_.values).empty() && loads_of_stages(found_.floor).empty();
  }

  bool match_scores() {
    const Exprs loads = loads_of_stages(found_.score);
    const std::optional<Expr> score = loads.size() == 1 ? reduced(loads[0], Reducer::kSum, "depth") : std::nullopt;
    if (!score || !is_contraction(*score) || !loads_of_stages(*score).empty()) return false;
    const Expr product = reduction_in(*score).value();
    found_.depth = product[1];
    found_.queries = product[0][0];
    found_.keys = product[0][1];
    if (depends_on(found_.queries, found_.key)) std::swap(found_.queries, found_.keys);
    found_.score = replace(found_.score, loads[0], replace(*score, product, AttentionPattern::product()));
    return !depends_on(found_.queries, found_.key) && is_head_axis(found_.depth);
  }

  bool match_result() {
    const Expr total = sum({found_.key}, power_);
    for (const Expr& load : loads_of_stages(found_.result)) {
      if (const std::optional<Expr> scale = reduced(load, Reducer::kSum, "key"))
        found_.result = replace(found_.result, load, replace(*scale, total, AttentionPattern::total()));
    }
    found_.result = replace(found_.result, power_[0][1], AttentionPattern::peak());
    return !found_.result->contains(Op::kReduce) && loads_of_stages(found_.result).empty();
  }

  bool match_axes() {
    Exprs features;
    for (const Expr& each : Exprs(found_.output) | std::views::reverse) {
      if (each.is(0)) continue;
      if (depends_on(found_.values, each) && !depends_on(power_, each)) {
        features.push_back(each);
      } else if (!chooses_keys(each)) {
        found_.rows.push_back(each);
      } else {
        found_.batch.insert(found_.batch.begin(), without_shared_heads(each));
      }
    }
    if (features.size() != 1) return false;
    found_.feature = features[0];
    return is_head_axis(found_.feature);
  }

  bool chooses_keys(const Expr& axis) const { return depends_on(found_.keys, axis) || depends_on(found_.values, axis); }

  // If keys and values see only `head / group`, the heads of a group become rows. Returns the axis that is left.
  Expr without_shared_heads(const Expr& head) {
    for (const Expr& division : collect(found_.keys, Op::kFloorDiv)) {
      if (division[0] != head || !division[1].as_integer() || !floor_mod(extent_of(head), division[1]).is(0)) continue;
      const Expr group = axis(head->name + "_group", floor_div(extent_of(head), division[1]));
      const Expr member = axis(head->name + "_member", division[1]);
      const Bindings split{{head->name, group * division[1] + member}};
      if (depends_on(substitute(found_.keys, split), member) || depends_on(substitute(found_.values, split), member))
        continue;
      for (Expr* part : {&found_.queries, &found_.keys, &found_.values, &found_.floor, &found_.score, &found_.result})
        *part = substitute(*part, split);
      found_.output = substitute(found_.output, split);
      found_.rows.push_back(member);
      found_.shares_heads = true;
      return group;
    }
    return head;
  }

  const Task& task_;
  AttentionPattern found_;
  Expr power_;  // exp(score - peak), with loads of the stages that reduce.
};

}  // namespace

std::optional<AttentionPattern> attention_in(const Task& task) {
  // Matching inlines the stages, which in other tasks can take exponential time.
  const bool multiplies = std::ranges::any_of(task.stages, is_contraction, &Stage::body);
  return task.stages.size() > 2 && multiplies ? Matcher(task).match() : std::nullopt;
}

}  // namespace tilewright
