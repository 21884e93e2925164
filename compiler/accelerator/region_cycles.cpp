#include "compiler/accelerator/region_cycles.h"

#include "accelerator/emulator/timing.h"
#include "graph/workload.h"
#include "runtime/os/parallel.h"
#include "support/error.h"

namespace tilewright {
namespace {

std::int64_t cycles_of(const emulator::TimingEngine& engine) {
  if (engine.fault()) throw InternalError(emulator::to_text(*engine.fault()));
  return engine.cycles();
}

std::int64_t baseline_cycles(const Region& region, const emulator::Hardware& hardware) {
  emulator::TimingEngine engine(hardware);
  for (const Operation& operation : region.operations) {
    if (&operation != region.operations.data()) engine.relaunch();
    const LayerSpace space(operation.layer, hardware);
    space.emit(space.default_schedule(), operation.operands, engine);
  }
  return cycles_of(engine);
}

}  // namespace

Schedule schedule_in(const Plan& plan, const Operation& operation, const LayerSpace& space) {
  const auto chosen = plan.schedules.find(workload_of(*operation.layer).id());
  return chosen != plan.schedules.end() ? chosen->second : space.default_schedule();
}

RegionProgram region_program(const Region& region, const Offload& offload, const Plan& plan) {
  std::vector<ScheduledLayer> layers;
  layers.reserve(region.operations.size());
  for (const Operation& operation : region.operations) {
    const LayerSpace space(operation.layer, offload.hardware);
    layers.push_back(
        {operation.layer.get(), &operation.operands, schedule_in(plan, operation, space), operation.only_feeds_next});
  }
  return {layers, offload.hardware};
}

std::vector<RegionCycles> region_cycles(const Offload& offload, const Plan& plan) {
  std::vector<RegionCycles> counts(offload.regions.size());
  parallel_for(2 * counts.size(), [&](std::size_t job) {
    const Region& region = offload.regions[job / 2];
    RegionCycles& count = counts[job / 2];
    if (job % 2 == 1) {
      count.baseline = baseline_cycles(region, offload.hardware);
      return;
    }
    const RegionProgram program = region_program(region, offload, plan);
    emulator::TimingEngine engine(offload.hardware);
    program.emit(engine);
    count.tuned = cycles_of(engine);
    count.saved_by_residents = program.cycles_saved_by_residents();
    for (std::size_t i = 0; i < region.operations.size(); ++i) {
      count.is_joined.push_back(program.is_joined(i));
      count.keeps_result.push_back(program.keeps_result(i));
    }
  });
  return counts;
}

}  // namespace tilewright
