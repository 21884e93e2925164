#include "measure/compare/metrics.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "support/error.h"

namespace tilewright {
namespace {

bool have_same_type(const Array& a, const Array& b) { return a.type() == b.type() && a.dims() == b.dims(); }

std::int64_t changed_elements(const Array& actual, const Array& expected) {
  return std::ranges::count_if(std::views::iota(0L, actual.size()), [&](std::int64_t i) {
    if (actual.type() == DType::kString)
      return actual.elements<std::string>()[i] != expected.elements<std::string>()[i];
    return actual.integer_at(i) != expected.integer_at(i);
  });
}

// Over the finite elements.
struct SquaredNorms {
  double actual = 0;
  double expected = 0;
  double difference = 0;
};

std::optional<SquaredNorms> squared_norms(const Array& actual, const Array& expected) {
  SquaredNorms norms;
  const auto add = [&](double got, double wanted) {
    if (!std::isfinite(got) || !std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
    norms.actual += got * got;
    norms.expected += wanted * wanted;
    norms.difference += (got - wanted) * (got - wanted);
    return true;
  };
  if (actual.type() == DType::kFloat32) {
    if (!std::ranges::equal(actual.elements<float>(), expected.elements<float>(), add)) return std::nullopt;
    return norms;
  }
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    if (!add(actual.real_at(i), expected.real_at(i))) return std::nullopt;
  }
  return norms;
}

double output_error(Metric metric, const Array& actual, const Array& expected) {
  if (!have_same_type(actual, expected)) return INFINITY;
  if (!is_float(actual.type()))
    return static_cast<double>(changed_elements(actual, expected)) / std::max(static_cast<double>(actual.size()), 1.0);
  const std::optional<SquaredNorms> norms = squared_norms(actual, expected);
  if (!norms) return INFINITY;
  if (norms->difference == 0) return 0;
  if (metric == Metric::kRelL2) return std::sqrt(norms->difference / norms->expected);
  if (norms->actual == 0 || norms->expected == 0) return 1;
  // This form does not cancel when the cosine is close to 1.
  const double lengths_apart = std::sqrt(norms->actual) - std::sqrt(norms->expected);
  return std::max(norms->difference - lengths_apart * lengths_apart, 0.0) /
         (2 * std::sqrt(norms->actual) * std::sqrt(norms->expected));
}

// How many of an output's answers changed, and how many it has. An output that is not of floats is its own answers.
std::pair<std::int64_t, std::int64_t> changed_answers(const Array& actual, const Array& expected) {
  if (!is_float(actual.type())) return {changed_elements(actual, expected), actual.size()};
  const std::int64_t classes = actual.dims().empty() ? 1 : actual.dims().back();
  const std::int64_t rows = classes == 0 ? 0 : actual.size() / classes;
  const auto has_changed = [&](std::int64_t row) {
    const auto places = std::views::iota(row * classes, (row + 1) * classes);
    const auto top_of = [&](const Array& array) {
      return std::ranges::max(places, {}, [&](std::int64_t place) { return array.real_at(place); });
    };
    return top_of(actual) != top_of(expected);
  };
  return {std::ranges::count_if(std::views::iota(0L, rows), has_changed), rows};
}

// Of the output where it is largest.
double share_of_changed_answers(std::span<const NamedArrays> actual, std::span<const NamedArrays> expected) {
  double worst = 0;
  for (std::size_t output = 0; !actual.empty() && output < actual.front().size(); ++output) {
    std::int64_t changed = 0;
    std::int64_t all = 0;
    for (const auto& [got, wanted] : std::views::zip(actual, expected)) {
      const Array& array = got[output].array;
      if (!have_same_type(array, wanted[output].array)) return INFINITY;
      if (is_float(array.type()) && !squared_norms(array, wanted[output].array)) return INFINITY;
      const auto [some, of] = changed_answers(array, wanted[output].array);
      changed += some;
      all += of;
    }
    if (changed > 0) worst = std::max(worst, static_cast<double>(changed) / static_cast<double>(all));
  }
  return worst;
}

}  // namespace

double error_of(Metric metric, std::span<const NamedArrays> actual, std::span<const NamedArrays> expected) {
  check(metric != Metric::kCommand, "a command judges a library, and not its outputs");
  if (metric == Metric::kTop1) return share_of_changed_answers(actual, expected);
  double worst = 0;
  for (const auto& [got, wanted] : std::views::zip(actual, expected)) {
    for (const auto& [a, b] : std::views::zip(got, wanted))
      worst = std::max(worst, output_error(metric, a.array, b.array));
  }
  return worst;
}

std::vector<double> squared_errors(const NamedArrays& actual, const NamedArrays& expected) {
  std::vector<double> squares;
  for (const auto& [a, b] : std::views::zip(actual, expected))
    squares.push_back(std::pow(output_error(Metric::kRelL2, a.array, b.array), 2));
  return squares;
}

}  // namespace tilewright
