#include "schedules/accelerator/library_tiles.h"

#include <algorithm>
#include <set>

#include "schedules/accelerator/emitter.h"
#include "schedules/accelerator/layer_space.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {

std::optional<LibraryTiles> library_tiles(const Layer& layer, const Hardware& hardware,
                                          std::span<const Schedule> tried) {
  if (layer.kind != LayerKind::kDense) return std::nullopt;
  Tiling tiling = baseline_tiling(layer, hardware).value();
  const Operands operands = arena_for(layer, hardware).operands;
  const auto cycles_of = [&](const TilePlan& plan, std::int64_t limit) {
    emulator::TimingEngine engine(hardware, {.cycle_limit = limit});
    emit_layer(plan, operands, engine);
    return engine.cycles();
  };
  LibraryTiles best{.is_matrix_product = tiling.phased == 0, .sizes = tiling.sizes};
  best.cycles = best.baseline_cycles = cycles_of({layer, tiling, hardware}, emulator::TimingOptions{}.cycle_limit);

  std::set<PerLoop> seen{best.sizes};
  for (const Schedule& schedule : tried) {
    const std::optional<Tiling> other = to_tiling(schedule, hardware);
    if (!other) continue;
    tiling.sizes = other->sizes;
    if (other->packed != 0) tiling.sizes[kKernelColumns] = layer.columns.taps;
    if (best.is_matrix_product) tiling.sizes[kColumns] = round_up(tiling.sizes[kColumns], hardware.dim);
    const TilePlan plan(layer, tiling, hardware);
    if (!plan.misfit().empty() || !seen.insert(plan.tiling.sizes).second) continue;
    if (const std::int64_t cycles = cycles_of(plan, best.cycles); cycles < best.cycles) {
      best.sizes = plan.tiling.sizes;
      best.cycles = cycles;
    }
  }
  return best;
}

}  // namespace tilewright::accelerator
