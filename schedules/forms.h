// The forms: each rewrites a task into nests in its own way.
#pragma once

#include "schedules/anatomy.h"
#include "schedules/outline.h"
#include "schedules/schedule.h"

namespace tilewright {

// Computes each element as the task says.
Outline direct_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context);

// Winograd's algorithm in two dimensions, for windows of 3 to 5 taps, strides of 1 or 2 and constant weights. It trades
// multiplications for additions, larger weights and, in float, some accuracy.
bool suits_winograd(const Anatomy& anatomy, const Context& context);
Outline winograd_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context);
inline constexpr std::int64_t kLargestWinogradTile = 6;

// A product with constant weights, in three quarters of the multiplications. It pays where additions have pipes of
// their own, and costs some accuracy.
bool suits_pairs(const Anatomy& anatomy, const Context& context);
Outline paired_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context);

inline Outline outline_of(const Anatomy& anatomy, const Schedule& schedule, const Context& context) {
  if (schedule.form == form::kPaired) return paired_outline(anatomy, schedule, context);
  return (schedule.form == form::kWinograd ? winograd_outline : direct_outline)(anatomy, schedule, context);
}

}  // namespace tilewright
