// What a search sees of a CPU's Space and of an accelerator's LayerSpace alike.
#pragma once

#include <variant>

#include "schedules/accelerator/layer_space.h"
#include "schedules/space/space.h"
#include "target/accelerators.h"

namespace tilewright {

class AnySpace {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a Space is one.
  AnySpace(Space space) : space_(std::move(space)) {}
  AnySpace(const Workload& workload, const Target& target)
      : space_(workload.layer ? Either(LayerSpace(workload.layer, hardware_of(target)))
                              : Either(Space(workload, target))) {}

  Schedule default_schedule() const {
    return std::visit([](const auto& space) { return space.default_schedule(); }, space_);
  }
  Schedule sample(Rng& rng) const {
    return std::visit([&](const auto& space) { return space.sample(rng); }, space_);
  }
  Schedule mutate(const Schedule& schedule, Rng& rng) const {
    return std::visit([&](const auto& space) { return space.mutate(schedule, rng); }, space_);
  }
  Schedule cross(const Schedule& a, const Schedule& b, Rng& rng) const {
    return std::visit([&](const auto& space) { return space.cross(a, b, rng); }, space_);
  }
  // A layer's space has no order among its choices to step along.
  std::vector<Schedule> neighbours(const Schedule& schedule) const {
    const Space* space = std::get_if<Space>(&space_);
    return space == nullptr ? std::vector<Schedule>{} : space->neighbours(schedule);
  }
  std::vector<Schedule> other_forms() const {
    const Space* space = std::get_if<Space>(&space_);
    return space == nullptr ? std::vector<Schedule>{} : space->other_forms();
  }
  std::optional<std::string> objection(const Schedule& schedule) const {
    return std::visit([&](const auto& space) { return space.objection(schedule); }, space_);
  }
  // A layer's trial is nearly as cheap as an estimate would be.
  bool is_hopeless(const Schedule& schedule) const {
    const Space* space = std::get_if<Space>(&space_);
    return space != nullptr && space->is_hopeless(schedule);
  }
  std::vector<float> features(const Schedule& schedule) const {
    return std::visit([&](const auto& space) { return space.features(schedule); }, space_);
  }

 private:
  using Either = std::variant<Space, LayerSpace>;
  Either space_;
};

}  // namespace tilewright
