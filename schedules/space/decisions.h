// The decisions that several forms share. Logs store their names, so their meanings may never change.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/schedule.h"

namespace tilewright {

struct Anatomy;
struct Context;

using Choices = std::vector<std::int64_t>;

// A named integer of a schedule. One that a nest is too small for is cut down to fit.
struct Decision {
  using ChoicesFor = Choices (*)(const Anatomy&, const Context&);

  const char* name;
  std::int64_t least;  // Also its default, which a schedule without it gets.
  std::int64_t most;
  // The values worth trying on a workload, in rising order. With fewer than two, tuning leaves the decision alone.
  ChoicesFor choices;
  bool is_power_of_two = false;  // Or zero, but not one.
  bool selects_variant = false;  // Each value is like a form of its own, so tuning starts from each.

  std::int64_t of(const Schedule& schedule) const { return schedule.get(name, least); }
  // For a form in which other values are worth trying.
  Decision with(ChoicesFor other) const;
  std::optional<std::string> objection_to(std::int64_t value) const;
  // NOLINTNEXTLINE(google-explicit-constructor): it is the key of `Schedule::decisions`.
  operator std::string() const { return name; }
};

// A decision as one workload has it, with the values that are worth trying.
struct Knob {
  std::string name;
  Choices choices;
  bool matters = true;
};

inline constexpr std::int64_t kMostParts = 1 << 20;

enum class LoopOrder : std::uint8_t { kAsInMemory, kRowsInnermost, kRowsOutermost };

namespace decision {
// The register tile, or micro-kernel.
extern const Decision kVectorAxis;  // Counted from 1 at the innermost axis. 0 leaves the choice open.
extern const Decision kLanes;       // 0 for the target's widest.
extern const Decision kVectors;
extern const Decision kRows;
extern const Decision kUnroll;  // The most reduction steps in one iteration.
extern const Decision kMatrix;  // Whether dot products use the target's matrix instruction.
// The tile for the L1 cache.
extern const Decision kTileOrder;  // A LoopOrder.
extern const Decision kStrip;      // Register tiles along the innermost loop. 0 for all.
extern const Decision kChunks;     // Parts of the reduction, each of which sweeps the whole strip.
// The tile for the L2 cache, which is also a work item: into how many parts each kind of axis is cut.
extern const Decision kBatchParts;
extern const Decision kRowParts;
extern const Decision kColumnParts;
extern const Decision kReductionParts;  // A second phase then combines the parts' results.
extern const Decision kItemOrder;       // A LoopOrder.
// Operands.
extern const Decision kCopyFirst;  // Whether each work item copies its part, padded and contiguous.
extern const Decision kCopySecond;
// Whether a work item keeps its sums with the vector axis innermost, and transposes them into the output afterwards.
extern const Decision kCopyOutput;
extern const Decision kSkipPadding;  // Whether tiles skip the taps that fall outside the image. It then needs no copy.
extern const Decision kPrefetch;     // Whether the next panel of weights is fetched while this one is used.
// Whether activations are fetched ahead of their use, which pays when they do not fit the caches.
extern const Decision kPrefetchData;
// Whether an earlier contraction, or a form's transform of the inputs, is finished by all threads before the rest.
extern const Decision kUnfused;
// Whether all threads first convert the inputs to the task's arithmetic, so that no two work items convert the same.
extern const Decision kConvertOnce;
}  // namespace decision

template <std::int64_t... kValues>
Choices always(const Anatomy& /*anatomy*/, const Context& /*context*/) {
  return {kValues...};
}
// The most parts that are worth cutting a reduction into. It is 1 unless its results are too few for the threads.
std::int64_t most_reduction_parts(const Anatomy& anatomy, const Context& context);
// Both values of a switch, or none.
Choices on_or_off_if(bool matters);
// Into how many parts, of at least this size, the rows are worth cutting.
Choices row_part_counts(std::int64_t smallest_part, const Anatomy& anatomy, const Context& context);

}  // namespace tilewright
