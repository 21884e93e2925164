#include "schedules/space/space.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <set>

#include "schedules/emit/tile_emitter.h"
#include "schedules/forms/forms.h"
#include "schedules/forms/rules_of_thumb.h"
#include "schedules/space/defaults.h"
#include "schedules/space/estimate.h"
#include "schedules/space/features.h"
#include "schedules/space/open_sizes.h"
#include "schedules/space/shipped_model.h"
#include "schedules/templates/template.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {

namespace {

const Form& form_of(const Schedule& schedule) {
  const Form* form = find_form(schedule.form);
  check(form != nullptr, "a schedule's form exists");
  return *form;
}

// A template sums plainly.
FormError error_of(const Schedule& schedule) {
  const Form* form = find_form(schedule.form);
  return form != nullptr ? form->error : FormError{};
}

// A schedule may hold another form's decisions, which have no effect.
const Decision* find_decision(const std::string& name) {
  for (const Form& form : all_forms()) {
    const auto found = std::ranges::find(form.decisions, name, &Decision::name);
    if (found != form.decisions.end()) return &*found;
  }
  return nullptr;
}

// Mostly to a neighbouring value, since nearby sizes behave alike.
void turn(const Knob& knob, Schedule& schedule, Rng& rng) {
  const std::int64_t current = schedule.get(knob.name, knob.choices.front());
  std::vector<std::int64_t> others = knob.choices;
  std::erase(others, current);
  const auto above = std::ranges::lower_bound(others, current) - others.begin();
  const auto nearby = std::clamp<std::ptrdiff_t>(above - (rng.chance(0.5) ? 1 : 0), 0, std::ssize(others) - 1);
  schedule.decisions[knob.name] = rng.chance(0.6) ? others[nearby] : rng.pick(others);
}

std::optional<std::string> objection_to(const Schedule& schedule, const KernelTemplate& own) {
  const std::vector<Knob> knobs = own.knobs();
  for (const auto& [name, value] : schedule.decisions) {
    if (!std::ranges::contains(knobs, name, &Knob::name)) return concat("there is no decision '", name, "'");
  }
  for (const Knob& knob : knobs) {
    if (!std::ranges::contains(knob.choices, schedule.get(knob.name)))
      return concat(knob.name, " is ", schedule.get(knob.name), ", but must be one of ", join(knob.choices, ", "));
  }
  if (!own.fits_registers(schedule)) return "its tile does not fit the target's registers";
  return std::nullopt;
}

}  // namespace

struct Space::State {
  State(Workload workload, CpuTarget target) : context(std::move(workload), std::move(target)) {
    if (claims(Claim::kSole)) return;
    anatomies.push_back(anatomy_of(context, instruction_for(context)));
    if (!decision::kMatrix.choices(anatomies[0], context).empty())
      anatomies.push_back(anatomy_of(context, instruction_for(context, true)));
  }

  bool claims(Claim least) const { return own_template && own_template->claim() >= least; }

  // Null for a schedule of one of the forms.
  const KernelTemplate* template_of(const Schedule& schedule) const {
    return own_template && own_template->name() == schedule.form ? own_template.get() : nullptr;
  }

  const Anatomy& anatomy(const Schedule& schedule) const {
    return decision::kMatrix.of(schedule) == 0 ? anatomies.front() : anatomies.back();
  }

  Outline outline(const Schedule& schedule, Repairs repairs = Repairs::kLeftOut) const {
    return form_of(schedule).outline(anatomy(schedule), schedule, context, repairs);
  }

  std::optional<Workload> with_whole_tiles() const {
    return own_template ? std::nullopt : tilewright::with_whole_tiles(anatomies.front(), context);
  }

  bool has_weights() const {
    return std::ranges::any_of(anatomies.front().operands,
                               [&](const Operand& x) { return context.is_constant(x.value); });
  }

  // A build from a log needs neither of these.
  const std::vector<Schedule>& sensible() const {
    std::call_once(has_sensible_, [&] {
      if (!claims(Claim::kPreferred)) sensible_ = sensible_schedules(anatomies, context);
      if (own_template)
        sensible_.insert(sensible_.begin() + (sensible_.empty() ? 0 : 1), own_template->default_schedule());
    });
    return sensible_;
  }

  const std::vector<Knob>& knobs(const std::string& form) const {
    std::call_once(has_knobs_, [&] {
      for (const Form& each : all_forms()) knobs_[each.name] = knobs_of(each);
      if (own_template) knobs_[own_template->name()] = own_template->knobs();
      for (auto& [name, knobs] : knobs_)
        std::erase_if(knobs, [](const Knob& knob) { return !knob.matters || knob.choices.size() < 2; });
    });
    return knobs_.at(form);
  }

  bool fits_registers(const Schedule& schedule) const {
    using namespace decision;
    constexpr std::int64_t kMostInstructionsInStep = 320;
    if (const KernelTemplate* own = template_of(schedule)) return own->fits_registers(schedule);
    return kRows.of(schedule) * kVectors.of(schedule) * kUnroll.of(schedule) <= kMostInstructionsInStep &&
           form_of(schedule).fits_registers(schedule, anatomy(schedule), context);
  }

  // Draws until the register tile fits, and else keeps `fallback`.
  template <typename Draw>
  Schedule fitting(const Schedule& fallback, const Draw& draw) const {
    constexpr int kDraws = 32;
    for (int attempt = 0; attempt < kDraws; ++attempt) {
      if (Schedule schedule = draw(); fits_registers(schedule)) return schedule;
    }
    return fallback;
  }

  Context context;
  std::unique_ptr<const KernelTemplate> own_template = template_for(context);
  std::vector<Anatomy> anatomies;  // Words are packed differently for a matrix instruction, so that has its own.
  mutable std::once_flag has_default;
  mutable Schedule default_schedule;

 private:
  std::vector<Knob> knobs_of(const Form& form) const {
    if (anatomies.empty()) return {};
    const Anatomy& plain = anatomies.front();
    if (plain.roots.empty() || !form.applies(plain, context)) return {};
    std::vector<Knob> knobs;
    for (const Decision& decision : form.decisions) knobs.push_back({decision.name, decision.choices(plain, context)});
    return knobs;
  }

  mutable std::once_flag has_sensible_;
  mutable std::once_flag has_knobs_;
  mutable std::vector<Schedule> sensible_;
  mutable std::map<std::string_view, std::vector<Knob>> knobs_;
};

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
  // A second kernel would pack the weights a second time, so one has to serve few rows and many.
  if (const std::optional<Workload> larger = state_->with_whole_tiles(); larger && state_->has_weights()) {
    Schedule robust = Space(*larger, state_->context.target).default_schedule();
    if (is_tiny(state_->context)) robust.decisions[decision::kColumnParts] = 1;
    return robust;
  }
  Schedule best = state_->sensible().front();
  const auto improve = [&](std::vector<Schedule> rivals) {
    // The model has never seen a template, a matrix instruction or a copied output, and takes them for any other.
    std::erase_if(rivals, [&](const Schedule& rival) {
      return state_->template_of(rival) != nullptr || rounds_coarsely(rival) ||
             decision::kMatrix.of(rival) != decision::kMatrix.of(best) ||
             decision::kCopyOutput.of(rival) > decision::kCopyOutput.of(best);
    });
    std::vector<Features> all{features(best)};
    for (const Schedule& rival : rivals) all.push_back(features(rival));
    std::vector<float> scores = shipped_cost_model().score(all);
    scores.front() += kSureGain;
    if (const auto winner = std::ranges::max_element(scores) - scores.begin(); winner > 0) best = rivals[winner - 1];
  };
  if (!shipped_cost_model().is_trained() || state_->template_of(best) != nullptr) return best;
  improve(state_->sensible() | std::views::take(kSensibleScored) | std::ranges::to<std::vector>());
  std::vector<Schedule> nearby = neighbours(best);
  std::erase_if(nearby, [&](const Schedule& rival) { return breaks_firm_rule(rival, best, state_->context); });
  improve(std::move(nearby));
  return best;
}

std::vector<Schedule> Space::other_forms() const {
  constexpr std::size_t kPromising = 8;
  const auto kind = [&](const Schedule& any) {
    Schedule variant{any.form};
    if (state_->template_of(any) != nullptr) return variant;
    for (const Decision& decision : form_of(any).decisions) {
      if (decision.selects_variant) variant.decisions[decision] = decision.of(any);
    }
    return variant;
  };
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
      if (state_->fits_registers(neighbour)) found.push_back(std::move(neighbour));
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
  // A template shares the names of some decisions with the forms, but not their values.
  if (state_->template_of(a) != state_->template_of(b)) return mutate(a, rng);
  return state_->fitting(a, [&] {
    Schedule child = a;
    for (const Knob& knob : state_->knobs(a.form)) {
      if (b.decisions.contains(knob.name) && rng.chance(0.5)) child.decisions[knob.name] = b.get(knob.name);
    }
    return child;
  });
}

std::optional<std::string> Space::objection(const Schedule& schedule) const {
  if (const KernelTemplate* own = state_->template_of(schedule)) return objection_to(schedule, *own);
  if (state_->claims(Claim::kSole)) return concat("this task needs the form '", state_->own_template->name(), "'");
  const Form* form = find_form(schedule.form);
  if (form == nullptr) return concat("there is no form '", schedule.form, "' for this task");
  if (!form->applies(state_->anatomy(schedule), state_->context)) return std::string(form->requirement);
  if (!serves_arithmetic(*form, state_->anatomy(schedule), state_->context))
    return concat("the form '", schedule.form, "' does not compute in ", state_->context.arithmetic().name);
  for (const auto& [name, value] : schedule.decisions) {
    const Decision* decision = find_decision(name);
    if (decision == nullptr) return concat("there is no decision '", name, "'");
    if (std::optional<std::string> objection = decision->objection_to(value)) return objection;
  }
  if (!state_->fits_registers(schedule)) return "its tile does not fit the target's registers";
  return inexactness(schedule);
}

std::optional<std::string> Space::inexactness(const Schedule& schedule) const {
  const Form* form = find_form(schedule.form);
  if (form == nullptr || state_->anatomies.empty()) return std::nullopt;
  const Anatomy& anatomy = state_->anatomy(schedule);
  if (!form->is_admitted(anatomy, state_->context)) return "this layer needs plain sums";
  const bool is_in_integers = anatomy.contracts && !is_float(anatomy.operands[0].value.type());
  return form->error.inexactness == nullptr || is_in_integers ? std::nullopt : form->error.inexactness(schedule);
}

bool Space::rounds_coarsely(const Schedule& schedule) const { return error_of(schedule).rounds_coarsely; }

// A schedule is judged against the best of its own form and instruction. The estimate cannot tell which of those wins.
bool Space::is_hopeless(const Schedule& schedule) const {
  constexpr double kHopelessWork = 3;
  if (state_->template_of(schedule) != nullptr) return false;
  const auto work = [&](const Schedule& any) { return estimate(state_->outline(any), state_->context).work; };
  const auto yardstick = std::ranges::find_if(state_->sensible(), [&](const Schedule& other) {
    return other.form == schedule.form && &state_->anatomy(other) == &state_->anatomy(schedule);
  });
  return yardstick != state_->sensible().end() && work(schedule) > kHopelessWork * work(*yardstick);
}

std::vector<float> Space::features(const Schedule& schedule) const {
  if (const KernelTemplate* own = state_->template_of(schedule))
    return features_of(own->features(schedule), state_->context);
  return features_of(state_->outline(schedule), state_->context);
}

std::span<const std::string> Space::feature_names() { return names_of_features(); }

std::optional<Prospects> Space::prospects(const Schedule& schedule) const {
  if (state_->template_of(schedule) != nullptr) return std::nullopt;
  return prospects_of(state_->outline(schedule), state_->context);
}

std::optional<Workload> Space::at_larger_sizes() const {
  if (state_->own_template) return as_long_attention(state_->context.workload, state_->context.target);
  return state_->has_weights() ? std::nullopt : state_->with_whole_tiles();
}

Kernel Space::lower(const Schedule& schedule) const {
  if (const KernelTemplate* own = state_->template_of(schedule)) return own->lower(schedule);
  check(!inexactness(schedule), "a schedule is as exact as its task needs");
  return emit_kernel(state_->outline(schedule, Repairs::kIncluded), state_->context);
}

double Space::tolerance(const Schedule& schedule) const {
  if (is_half(state_->context.workload.task->output().element)) return 1e-2;
  // All schedules narrow alike, but for the few numbers whose rounding a float's last bit decides.
  return std::max({error_of(schedule).tolerance, error_of(default_schedule()).tolerance,
                   state_->context.arithmetic().tolerance / 8});
}

}  // namespace tilewright
