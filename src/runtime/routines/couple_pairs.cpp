// Pairwise coupling by the second method of Wu, Lin and Weng: the probabilities p minimise p'Qp and sum to 1.
//
// libsvm stops its coordinate descent at a coarse tolerance, so the exact minimum would not agree with scikit-learn or
// ONNX Runtime. This takes the same steps, and stops where they do.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

constexpr int kMostSweeps = 100;
constexpr float kTolerance = 0.005F;

float dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

class Coupler {
 public:
  explicit Coupler(std::int64_t classes) : classes_(classes), q_(classes * classes), gradient_(classes) {}

  void solve(std::span<const float> pairwise, std::span<float> p) {
    fill_matrix(pairwise);
    std::ranges::fill(p, 1.0F / static_cast<float>(classes_));
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      for (std::int64_t c = 0; c < classes_; ++c) gradient_[c] = dot(row(c), p);
      float objective = dot(gradient_, p);
      // At the minimum, every component of the gradient equals the objective.
      const auto is_off = [&](float slope) {
        return std::abs(slope - objective) >= kTolerance / static_cast<float>(classes_);
      };
      if (std::isnan(objective)) std::ranges::fill(p, objective);
      if (std::ranges::none_of(gradient_, is_off)) return;
      for (std::int64_t c = 0; c < classes_; ++c) objective = descend(c, objective, p);
    }
  }

 private:
  std::span<float> row(std::int64_t c) { return std::span(q_).subspan(c * classes_, classes_); }

  void fill_matrix(std::span<const float> pairwise) {
    std::ranges::fill(q_, 0);
    auto next = pairwise.begin();
    for (std::int64_t first = 0; first < classes_; ++first) {
      for (std::int64_t second = first + 1; second < classes_; ++second) {
        const float wins = *next++;
        const float loses = 1 - wins;
        row(first)[first] += loses * loses;
        row(second)[second] += wins * wins;
        row(first)[second] = row(second)[first] = -wins * loses;
      }
    }
  }

  // Moves one class's probability and scales all to a sum of 1 again. Gives the new objective.
  float descend(std::int64_t c, float objective, std::span<float> p) {
    const std::span<const float> q = row(c);
    const float step = (objective - gradient_[c]) / q[c];
    const float shrink = 1 / (1 + step);
    const float unscaled = objective + step * (step * q[c] + 2 * gradient_[c]);
    p[c] += step;
    for (std::int64_t k = 0; k < classes_; ++k) {
      p[k] *= shrink;
      gradient_[k] = (gradient_[k] + step * q[k]) * shrink;
    }
    return unscaled * shrink * shrink;
  }

  std::int64_t classes_;
  std::vector<float> q_;
  std::vector<float> gradient_;  // Qp
};

}  // namespace

void couple_pairs(const RoutineCall& call) {
  constexpr std::int64_t kWorkOfPair = 32;
  const TensorView& x = call.inputs[0];
  const std::int64_t pairs = x.dims[1];
  const std::int64_t classes = call.options[0];
  const auto result = call.outputs.allocate(0, std::array{x.dims[0], classes}).elements<float>();
  share_if_large(call.pool, x.dims[0], x.size() * kWorkOfPair, [&](std::int64_t begin, std::int64_t end) {
    Coupler coupler(classes);
    for (std::int64_t row = begin; row < end; ++row) {
      coupler.solve(x.elements<float>().subspan(row * pairs, pairs), result.subspan(row * classes, classes));
    }
  });
}

}  // namespace tilewright::routines
