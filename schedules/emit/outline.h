// An outline is a schedule applied to a task, short of writing the loops out. Forms make one; features are read from
// it, and the tile emitter turns it into a kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/kernel.h"
#include "schedules/analysis/nest.h"
#include "schedules/emit/tiling.h"

namespace tilewright {

struct TiledNest {
  Nest nest;  // Its axes are in loop order.
  Tiling tiling;
};

// A form that mixes values is only as accurate as plain sums while the data is of one scale. So each work item ends by
// computing again, plainly, the parts of its outputs whose inputs hold a NaN, an infinity or an outlier.
struct Repair {
  std::vector<TiledNest> survey;  // Computes the statistics that `is_needed` reads.
  Exprs parts;
  Expr is_needed;  // This and the next are for one point of `parts`.
  TiledNest plain;
};

// On ordinary data a repair takes almost no time, so estimates leave it out.
enum class Repairs : std::uint8_t { kLeftOut, kIncluded };

// Becomes a phase: each point of `items` is a work item, which runs the nests one after another.
struct PhaseOutline {
  Exprs items;
  std::vector<TiledNest> nests;
  std::optional<Repair> repair;
  std::optional<Expr> step;  // If an item runs its nests several times, in order: the axis that counts those.
};

struct Outline {
  std::vector<Buffer> buffers;
  std::vector<PhaseOutline> prepare;
  std::vector<PhaseOutline> run;

  // Whether the build knows a value: it reads only constants, and what earlier `prepare` phases made of them.
  bool is_constant(const Expr& value, const Context& context) const {
    return std::ranges::all_of(collect(value, Op::kLoad),
                               [&](const Expr& load) {
                                 return buffers[load->id()].role == BufferRole::kPacked || context.is_constant(load);
                               }) &&
           !value->contains(Op::kSize);
  }

  int add_buffer(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<int>(buffers.size()) - 1;
  }
};

}  // namespace tilewright
