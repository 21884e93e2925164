#include "link/kernel_arithmetics.h"

#include <algorithm>
#include <sstream>

#include "ir/analysis.h"
#include "ir/rewrite.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Its value has a line for each kernel: the arithmetic's name, a space, and the workload.
constexpr const char* kKey = "tilewright.kernel_arithmetics";

bool multiplies_bytes(const Stage& stage) {
  if (!is_contraction(stage.body)) return false;
  const Expr term = (*reduction_in(stage.body))[0];
  const auto is_byte = [](const Expr& load) { return bytes_of(load.type()) == 1; };
  return !is_float(term.type()) && std::ranges::any_of(collect(term, Op::kLoad), is_byte);
}

}  // namespace

const Arithmetic& arithmetic_of(const Task& task) {
  if (std::ranges::any_of(task.stages, multiplies_bytes)) return *find_arithmetic("int8");
  const bool has_factors_to_narrow = std::ranges::any_of(task.stages, is_float_matrix_product, &Stage::body);
  return task.arithmetic->narrows_factors() && !has_factors_to_narrow ? *find_arithmetic("fast-functions")
                                                                      : *task.arithmetic;
}

std::string factors_of(const Arithmetic& arithmetic) {
  return std::string(arithmetic.uses_tile_registers ? arithmetic.name : name_of(arithmetic.factors));
}

Metadata with_kernel_arithmetics(Metadata metadata, const std::vector<WorkloadUse>& kernels) {
  metadata.erase(kKey);
  for (const WorkloadUse& use : kernels) {
    const Arithmetic& arithmetic = arithmetic_of(*use.workload.task);
    if (!arithmetic.is_float32()) metadata[kKey] += concat(arithmetic.name, " ", use.workload.id(), "\n");
  }
  return metadata;
}

bool has_kernels_in(const Arithmetic& arithmetic, const Metadata& metadata) {
  return metadata.contains(kKey) && concat("\n", metadata.at(kKey)).contains(concat("\n", arithmetic.name, " "));
}

const Arithmetic& kernel_arithmetic(const Metadata& metadata, const std::string& workload) {
  std::istringstream lines(metadata.contains(kKey) ? metadata.at(kKey) : "");
  for (std::string name, id; lines >> name >> std::ws && std::getline(lines, id);) {
    if (const Arithmetic* known = find_arithmetic(name); known != nullptr && id == workload) return *known;
  }
  return kFloat32Arithmetic;
}

}  // namespace tilewright
