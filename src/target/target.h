// What a model is tuned and built for. Logs and searches know a target only through this interface, and each backend
// knows the kind of Processor behind its own.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/os/cpu_target.h"
#include "tilewright/cost.h"

namespace tilewright {

class Target;

class Processor {
 public:
  virtual ~Processor() = default;

  // The name of the backend that compiles for it.
  virtual std::string_view backend() const = 0;
  virtual CostUnit cost_unit() const = 0;
  // Whether a cost is computed, and so is the same on every machine and in every run.
  virtual bool has_exact_costs() const = 0;

  // Sixteen hexadecimal digits that stand for all that a cost depends on. Logs store them, so they may never change.
  virtual std::string key() const = 0;
  // The contents of its target file.
  virtual nlohmann::ordered_json to_json() const = 0;
  // For people, as "znver4, 512-bit vectors, 2 threads".
  virtual std::string describe() const = 0;

  // How much its best schedules may differ from those of `other`, which has the same backend, in doublings of an
  // extent. Nothing if they have no schedules in common.
  virtual std::optional<double> distance_to(const Processor& other) const = 0;
  // The same hardware as earlier releases described it, where that differs. The latest comes first.
  virtual std::vector<Target> earlier_editions() const;
  // Throws InputError if no code can be generated for it. A log may mention any machine.
  virtual void require_supported(const std::string& /*where*/) const {}
};

// A value that is cheap to copy. Targets with equal keys are equal.
class Target {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a CPU is a target.
  Target(const CpuTarget& cpu = {});
  explicit Target(std::shared_ptr<const Processor> processor);

  const Processor* operator->() const { return processor_.get(); }
  const Processor& operator*() const { return *processor_; }
  const std::string& key() const { return key_; }
  bool operator==(const Target& other) const { return key_ == other.key_; }

 private:
  std::shared_ptr<const Processor> processor_;
  std::string key_;
};

// From this distance on, a schedule of one target is worth a trial on the other, but is not used unmeasured.
inline constexpr double kUnlikeTargets = 16;

std::optional<double> distance(const Target& a, const Target& b);
bool are_alike(const Target& a, const Target& b);
// The base-2 logarithm, rounded so that every C library gives the same, and sums of them are exact.
double doublings_of(std::int64_t number);

}  // namespace tilewright
