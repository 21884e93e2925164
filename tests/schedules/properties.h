// The property that every schedule has: on any target, in any layout and at any size, it computes what the reference
// interpreter does, and touches nothing outside its operands.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/workload.h"
#include "ir/kernel.h"
#include "runtime/os/cpu_target.h"
#include "support/random.h"

namespace tilewright {

// Writes a small model. Extents that it asks for are prime, 1, or around a multiple of the vector width.
class Model : public GraphBuilder {
 public:
  Model(Rng& rng, bool is_dynamic) : rng(rng), is_dynamic_(is_dynamic) {}

  std::int64_t channels() { return rng.pick(std::array<std::int64_t, 10>{1, 2, 3, 7, 16, 17, 32, 37, 48, 67}); }
  // In a dynamic model, a symbol.
  Expr extent(std::int64_t least = 1);

  Tensor input(Shape shape, DType type = DType::kFloat32) { return parameter({type, std::move(shape)}); }
  Tensor weights(const Dims& dims, DType type = DType::kFloat32);
  // An input that comes from another task, and so has the layout that the policy gives an image.
  Tensor image(const Expr& batch, std::int64_t channels, const Expr& height, const Expr& width,
               DType type = DType::kFloat32);

  Rng& rng;
  SizeValues least_sizes;
  std::string rewrite_everywhere;  // One that is off by default.

 private:
  bool is_dynamic_;
};

using ModelWriter = std::function<Tensor(Model&)>;

// A target's CPU decides which forms it is offered, but only its features decide where the code runs.
inline constexpr auto kCpuWithEveryForm = "znver3";

// Attention skips the keys that a row may not see, so a NaN among those does not reach it as it does in plain sums.
enum class Outliers : std::uint8_t { kAny, kFinite };

// Checks the default and some random schedules of each task of `models` models, each from a seed of its own, and
// then the same in a random arithmetic. With a `form`, it checks only random ones of that form, on the tasks that suit
// it. If there is a runner for Arm (tests/codegen/arm_runner.h), it checks Arm's arithmetics instead.
void expect_schedules_match_reference(int models, const ModelWriter& write, const std::optional<std::string>& form = {},
                                      Outliers outliers = Outliers::kAny);

// A CPU with AMX, if this one has it or has all that it takes to emulate it.
std::optional<CpuTarget> target_with_tiles();

// The output of a kernel that may be for this CPU, for that one, or for Arm.
Array run_anywhere(const Kernel& kernel, const CpuTarget& target, const std::vector<Array>& inputs, const Workload& at);

}  // namespace tilewright
