// In float, every output of a patch gets rounding errors in proportion to the patch's largest inputs. So the inputs'
// transform also sums their squares, and a patch whose sum is far larger than that of one of its windows is computed
// again with plain sums.
#pragma once

#include "schedules/emit/outline.h"
#include "schedules/forms/winograd/patched_convolution.h"

namespace tilewright {

// A work item's patch and output channel.
struct PatchPlace {
  Expr patch;  // This and the next are counted within the item.
  Expr column;
  Expr global_patch;
  Expr global_column;
  Expr all_columns;  // The axis on which `global_column` lies.
};

// `squares` is one channel's part of the energy in a `region` of the patch (see WinogradPatch::sums_of_squares).
// `tiling` is that of the form's products.
Repair winograd_repair(const PatchedConvolution& layer, const PatchPlace& place, const Expr& squares,
                       const Expr& region, const Tiling& tiling, const Context& context, Outline& outline);

}  // namespace tilewright
