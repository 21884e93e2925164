#include "schedules/space/space.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <set>

#include "schedules/emit/tile_emitter.h"
#include "schedules/forms/forms.h"
#include "schedules/space/defaults.h"
#include "schedules/space/estimate.h"
#include "schedules/space/features.h"
#include "schedules/space/knobs.h"
#include "schedules/space/shipped_model.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {

struct Space::State {
  State(Workload workload, CpuTarget target)
      : context(std::move(workload), std::move(target)), anatomy(anatomy_of(context)) {}

  // A build from a log needs neither of these.
  const std::vector<Schedule>& sensible() const {
    std::call_once(has_sensible_, [&] { sensible_ = sensible_schedules(anatomy, context); });
    return sensible_;
  }

  const std::vector<Knob>& knobs(const std::string& form) const {
    std::call_once(has_knobs_, [&] {
      for (const char* name : {form::kDirect, form::kWinograd, form::kPaired})
        knobs_[name] = knobs_of(name, anatomy, context);
    });
    return knobs_.at(form);
  }

  // Draws until the register tile fits, and else keeps `fallback`.
  template <typename Draw>
  Schedule fitting(const Schedule& fallback, const Draw& draw) const {
    constexpr int kDraws = 32;
    for (int attempt = 0; attempt < kDraws; ++attempt) {
      if (Schedule schedule = draw(); fits_registers(schedule, anatomy, context)) return schedule;
    }
    return fallback;
  }

  Context context;
  Anatomy anatomy;
  mutable std::once_flag has_default;
  mutable Schedule default_schedule;

 private:
  mutable std::once_flag has_sensible_;
  mutable std::once_flag has_knobs_;
  mutable std::vector<Schedule> sensible_;
  mutable std::map<std::string, std::vector<Knob>> knobs_;
};

namespace {

// Mostly to a neighbouring value, since nearby sizes behave alike.
void turn(const Knob& knob, Schedule& schedule, Rng& rng) {
  const std::int64_t current = schedule.get(knob.name, knob.choices.front());
  std::vector<std::int64_t> others = knob.choices;
  std::erase(others, current);
  const auto above = std::ranges::lower_bound(others, current) - others.begin();
  const auto nearby = std::clamp<std::ptrdiff_t>(above - (rng.chance(0.5) ? 1 : 0), 0, std::ssize(others) - 1);
  schedule.decisions[knob.name] = rng.chance(0.6) ? others[nearby] : rng.pick(others);
}

}  // namespace

Space::Space(Workload workload, CpuTarget target)
    : state_(std::make_shared<State>(std::move(workload), std::move(target))) {}

Schedule Space::default_schedule() const {
  std::call_once(state_->has_default, [&] { state_->default_schedule = predicted_best(); });
  return state_->default_schedule;
}

// The rules' first choice stands, unless the shipped model is sure that another of theirs, or a neighbour, is faster.
Schedule Space::predicted_best() const {
  constexpr std::size_t kSensibleScored = 12;
  constexpr float kSureGain = 0.7F;  // Odds of two to one.
  Schedule best = state_->sensible().front();
  const auto improve = [&](std::vector<Schedule> rivals) {
    std::erase_if(rivals, [&](const Schedule& rival) { return rounds_coarsely(rival); });
    std::vector<Features> all{features(best)};
    for (const Schedule& rival : rivals) all.push_back(features(rival));
    std::vector<float> scores = shipped_cost_model().score(all);
    scores.front() += kSureGain;
    if (const auto winner = std::ranges::max_element(scores) - scores.begin(); winner > 0) best = rivals[winner - 1];
  };
  if (!shipped_cost_model().is_trained()) return best;
  improve(state_->sensible() | std::views::take(kSensibleScored) | std::ranges::to<std::vector>());
  std::vector<Schedule> nearby = neighbours(best);
  std::erase_if(nearby, [&](const Schedule& rival) { return breaks_firm_rule(rival, best, state_->context); });
  improve(std::move(nearby));
  return best;
}

std::vector<Schedule> Space::other_forms() const {
  constexpr std::size_t kPromising = 8;
  const auto kind = [](const Schedule& any) { return std::pair(any.form, any.get(decision::kWinogradTile)); };
  std::set kinds{kind(default_schedule())};
  std::vector<Schedule> found;
  for (const Schedule& schedule : state_->sensible() | std::views::take(kPromising)) {
    if (kinds.insert(kind(schedule)).second) found.push_back(schedule);
  }
  return found;
}

std::vector<Schedule> Space::neighbours(const Schedule& schedule) const {
  std::vector<Schedule> found;
  for (const Knob& knob : state_->knobs(schedule.form)) {
    const auto [below, above] = std::ranges::equal_range(knob.choices, schedule.get(knob.name, knob.choices.front()));
    const auto add = [&](std::int64_t choice) {
      Schedule neighbour = schedule;
      neighbour.decisions[knob.name] = choice;
      if (fits_registers(neighbour, state_->anatomy, state_->context)) found.push_back(std::move(neighbour));
    };
    if (below != knob.choices.begin()) add(*std::prev(below));
    if (above != knob.choices.end()) add(*above);
  }
  return found;
}

// A sensible schedule with some decisions drawn anew: with all of them random, nearly every sample would be poor.
Schedule Space::sample(Rng& rng) const {
  const std::vector<Schedule>& sensible = state_->sensible();
  const Schedule& start = sensible[std::min(rng.below(sensible.size()), rng.below(sensible.size()))];
  const double redrawn = 0.15 + 0.6 * rng.uniform();
  return state_->fitting(start, [&] {
    Schedule schedule = start;
    for (const Knob& knob : state_->knobs(start.form)) {
      if (rng.chance(redrawn)) schedule.decisions[knob.name] = rng.pick(knob.choices);
    }
    return schedule;
  });
}

Schedule Space::mutate(const Schedule& schedule, Rng& rng) const {
  const std::vector<Knob>& knobs = state_->knobs(schedule.form);
  if (knobs.empty()) return schedule;
  return state_->fitting(schedule, [&] {
    Schedule mutant = schedule;
    for (bool again = true; again; again = rng.chance(0.4)) turn(knobs[rng.below(knobs.size())], mutant, rng);
    return mutant;
  });
}

Schedule Space::cross(const Schedule& a, const Schedule& b, Rng& rng) const {
  return state_->fitting(a, [&] {
    Schedule child = a;
    for (const Knob& knob : state_->knobs(a.form)) {
      if (b.decisions.contains(knob.name) && rng.chance(0.5)) child.decisions[knob.name] = b.get(knob.name);
    }
    return child;
  });
}

std::optional<std::string> Space::objection(const Schedule& schedule) const {
  if (schedule.form == form::kWinograd) {
    if (!suits_winograd(state_->anatomy, state_->context))
      return "Winograd needs a convolution of 3x3 to 5x5 constant weights, with strides of 1 or 2";
  } else if (schedule.form == form::kPaired) {
    if (!suits_pairs(state_->anatomy, state_->context))
      return "paired steps need a float product with constant weights, on a CPU whose adders have pipes of their own";
  } else if (schedule.form != form::kDirect) {
    return concat("there is no form '", schedule.form, "'");
  }
  for (const auto& [name, value] : schedule.decisions) {
    if (std::optional<std::string> objection = objection_to(name, value)) return objection;
  }
  if (!fits_registers(schedule, state_->anatomy, state_->context))
    return "its tile does not fit the target's registers";
  return inexactness(schedule);
}

std::optional<std::string> Space::inexactness(const Schedule& schedule) const {
  if (schedule.form != form::kWinograd && schedule.form != form::kPaired) return std::nullopt;
  if (!may_save_multiplications(state_->anatomy, state_->context)) return "this layer needs plain sums";
  const bool is_in_floats = is_float(state_->anatomy.operands[0].value.type());
  if (is_in_floats && schedule.get(decision::kWinogradTile) > kLargestAdmittedWinogradTile)
    return "its Winograd tile rounds too coarsely";
  return std::nullopt;
}

// Each form has its own yardstick: which form wins depends on the memory more than the estimate knows.
bool Space::rounds_coarsely(const Schedule& schedule) const { return schedule.form == form::kPaired; }

bool Space::is_hopeless(const Schedule& schedule) const {
  constexpr double kHopelessWork = 3;
  const auto work = [&](const Schedule& any) {
    return estimate(outline_of(state_->anatomy, any, state_->context), state_->context).work;
  };
  const auto yardstick = std::ranges::find(state_->sensible(), schedule.form, &Schedule::form);
  return yardstick != state_->sensible().end() && work(schedule) > kHopelessWork * work(*yardstick);
}

std::vector<float> Space::features(const Schedule& schedule) const {
  return features_of(outline_of(state_->anatomy, schedule, state_->context), state_->context);
}

std::span<const std::string> Space::feature_names() { return names_of_features(); }

Kernel Space::lower(const Schedule& schedule) const {
  check(!inexactness(schedule), "a schedule is as exact as its task needs");
  return emit_kernel(outline_of(state_->anatomy, schedule, state_->context, Repairs::kIncluded), state_->context);
}

// Winograd's transforms cancel large terms, the more so the larger the tile.
double Space::tolerance(const Schedule& schedule) const {
  if (is_half(state_->context.workload.task->output().element)) return 1e-2;
  const bool may_be_winograd = schedule.form == form::kWinograd || default_schedule().form == form::kWinograd;
  return may_be_winograd ? 3e-4 : 5e-5;
}

}  // namespace tilewright
