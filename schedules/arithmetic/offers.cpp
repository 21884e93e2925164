#include "schedules/arithmetic/offers.h"

#include <algorithm>

#include "graph/narrow/functions.h"
#include "ir/analysis.h"
#include "schedules/arithmetic/product.h"
#include "schedules/forms/forms.h"
#include "schedules/instructions/tile_products.h"
#include "schedules/templates/panels/rows.h"
#include "schedules/templates/template.h"

namespace tilewright {
namespace {

// With few rows, each weight is used so seldom that fetching it takes longer than multiplying.
bool waits_for_weights(const Anatomy& anatomy, const Context& context) {
  constexpr std::int64_t kFewRows = 16;
  if (!anatomy.contracts || !is_matrix_product(anatomy.roots[0], context)) return false;
  return context.is_constant(anatomy.operands[position_of_weights(anatomy.operands, context)].value) &&
         context.typical_count(roles_of(anatomy.roots[0], context).rows) <= kFewRows;
}

// A pooling or a depthwise layer has no product to narrow, but may let the tensors around it be stored narrow.
bool streams_floats(const Workload& workload) {
  constexpr double kWorthNarrowing = 1 << 16;
  const auto is_float_activation = [](const TaskInput& input) {
    return input.type.element == DType::kFloat32 && !input.is_constant;
  };
  return workload.task->output().element == DType::kFloat32 && workload.bytes() > kWorthNarrowing &&
         std::ranges::any_of(workload.task->inputs, is_float_activation);
}

bool multiplies_other_than_floats(const Stage& stage) {
  return is_contraction(stage.body) && reduction_in(stage.body).value().type() != DType::kFloat32;
}

// Floats can be stored narrower, and rows can be rounded to bytes if there is an instruction for those.
bool suits_packed_product(const Arithmetic& arithmetic, const PackedProduct& product, const Context& context) {
  const bool has_codes = product.weights.bits > 0;
  if (arithmetic.narrows_weights_alone())
    return !has_codes && bytes_of(arithmetic.weights) < bytes_of(product.weights.number.type());
  const PanelFormat format(product.weights, product.matrix, product.column, product.step, context);
  return arithmetic.is_for_packed_weights && (!has_codes || &arithmetic == &kByteBlocksArithmetic) &&
         instruction_for(format, context) != nullptr;
}

bool is_worth_measuring(const Arithmetic& arithmetic, Workload workload, const CpuTarget& target) {
  if (!workload.task->arithmetic->is_float32()) return false;
  auto task = std::make_shared<Task>(*workload.task);
  const Context plain(workload, target);
  task->arithmetic = &arithmetic;
  workload.task = task;
  const Context context(workload, target);
  if (const auto product = packed_product_in(*task)) return suits_packed_product(arithmetic, *product, context);
  if (arithmetic.is_for_packed_weights) return false;
  if (const auto own = template_for(plain); own && own->claim() == Claim::kSole) return false;
  if (!arithmetic.narrows_factors() && !arithmetic.narrows_weights_alone())
    return !arithmetic.is_float32() && has_costly_functions(*workload.task);
  if (std::ranges::any_of(workload.task->stages, multiplies_other_than_floats)) return false;
  const Instruction* instruction = instruction_for(context);
  const Anatomy anatomy = anatomy_of(context, instruction);
  if (anatomy.roots.empty()) return false;
  if (arithmetic.narrows_weights_alone()) return waits_for_weights(anatomy, context);
  if (arithmetic.patch > 0) return is_in_patches(anatomy, context);
  if (arithmetic.uses_tile_registers) {
    return instruction != nullptr && (suits_tile_registers(anatomy.roots[0], context) ||
                                      (anatomy.producer && suits_tile_registers(anatomy.producer->nest, context)));
  }
  return anatomy.narrows || (anatomy.producer && anatomy.producer->narrows) ||
         (arithmetic.factors == DType::kBFloat16 && instruction != nullptr && streams_floats(workload));
}

}  // namespace

std::vector<const Arithmetic*> arithmetics_for(const Workload& workload, const CpuTarget& target) {
  std::vector<const Arithmetic*> offers;
  for (const Arithmetic& arithmetic : kArithmetics) {
    if (is_worth_measuring(arithmetic, workload, target)) offers.push_back(&arithmetic);
  }
  return offers;
}

}  // namespace tilewright
