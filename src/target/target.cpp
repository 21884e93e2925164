#include "target/target.h"

#include <algorithm>
#include <cmath>

namespace tilewright {

std::vector<Target> Processor::earlier_editions() const { return {}; }

Target::Target(std::shared_ptr<const Processor> processor)
    : processor_(std::move(processor)), key_(processor_->key()) {}

std::optional<double> distance(const Target& a, const Target& b) {
  return a->backend() == b->backend() ? a->distance_to(*b) : std::nullopt;
}

bool are_alike(const Target& a, const Target& b) { return distance(a, b).value_or(kUnlikeTargets) < kUnlikeTargets; }

double doublings_of(std::int64_t number) {
  return std::round(1024 * std::log2(static_cast<double>(std::max<std::int64_t>(number, 1)))) / 1024;
}

}  // namespace tilewright
