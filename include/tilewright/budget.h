// An error budget: how far a build may be from the float32 build, in return for narrower arithmetic.
#pragma once

#include <cstdint>
#include <string>

namespace tilewright {

enum class Metric : std::uint8_t {
  kRelL2,    // The worst relative L2 error of a float output on a sample.
  kCosine,   // One less the worst cosine of a float output on a sample.
  kTop1,     // The share of changed arg-maxes, along each float output's last axis.
  kCommand,  // The fall of the number that the budget's command prints.
};

struct ErrorBudget {
  double limit = 0;
  Metric metric = Metric::kRelL2;
  std::string command;  // For the shell. It gets a library's path as its last argument.

  bool operator==(const ErrorBudget&) const = default;
};

}  // namespace tilewright
