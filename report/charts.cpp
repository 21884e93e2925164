#include "report/charts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/text.h"

namespace tilewright::report {
namespace {

using Json = nlohmann::json;

constexpr std::array kInkClasses{"tuned", "default", "guide", "green", "purple", "rose"};

// Rounds up to 1, 2 or 5 times a power of ten.
double round_step(double value) {
  const double decade = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (factor * decade >= value) return factor * decade;
  }
  return 10 * decade;
}

// Maps the values of one coordinate to [0, 1], with a margin.
class Scale {
 public:
  Scale(const Plot& plot, double Point::* coordinate)
      : is_logarithmic_(plot.spacing == Spacing::kLogarithmic ||
                        (plot.spacing == Spacing::kLogarithmicAcross && coordinate == &Point::x)) {
    for (const Series& series : plot.series) {
      for (const Point& point : series.points) {
        low_ = std::min(low_, warp(point.*coordinate));
        high_ = std::max(high_, warp(point.*coordinate));
      }
    }
    const double margin = high_ > low_ ? (high_ - low_) * 0.04 : std::max(std::abs(high_) * 0.1, 1e-3);
    low_ -= margin;
    high_ += margin;
  }

  double fraction(double value) const { return (warp(value) - low_) / (high_ - low_); }

  std::vector<double> ticks() const {
    const double first = is_logarithmic_ ? std::pow(10, low_) : low_;
    const double last = is_logarithmic_ ? std::pow(10, high_) : high_;
    std::vector<double> ticks;
    if (is_logarithmic_ && last > 8 * first) {
      const double least_factor = last > 1000 * first ? 9 : 1.5;
      for (double tick = round_step(first); tick <= last;) tick = round_step(ticks.emplace_back(tick) * least_factor);
      return ticks;
    }
    const double step = round_step((last - first) / 7);
    for (std::int64_t i = std::llround(std::ceil(first / step)); static_cast<double>(i) * step <= last; ++i) {
      ticks.push_back(static_cast<double>(i) * step);
    }
    return ticks;
  }

 private:
  double warp(double value) const { return is_logarithmic_ ? std::log10(value) : value; }

  bool is_logarithmic_;
  double low_ = std::numeric_limits<double>::max();
  double high_ = std::numeric_limits<double>::lowest();
};

Json ticks_of(const Scale& scale) {
  Json ticks = Json::array();
  for (const double tick : scale.ticks()) ticks.push_back({{"at", scale.fraction(tick)}, {"text", concat(tick)}});
  return ticks;
}

}  // namespace

Json lay_out(const Plot& plot) {
  const Scale across(plot, &Point::x);
  const Scale up(plot, &Point::y);
  Json layout{
      {"x_title", plot.x_title}, {"y_title", plot.y_title}, {"x_ticks", ticks_of(across)}, {"y_ticks", ticks_of(up)}};
  for (const Series& series : plot.series) {
    Json points = Json::array();
    for (const auto& [x, y, label] : series.points)
      points.push_back({{"x", across.fraction(x)}, {"y", up.fraction(y)}, {"label", label}});
    layout["series"].push_back({{"name", series.name},
                                {"ink", kInkClasses[std::to_underlying(series.ink)]},
                                {"is_line", series.mark == Mark::kLine},
                                {"points", points}});
  }
  return layout;
}

Json table(const std::vector<Column>& columns, const Json& rows) {
  Json table{{"rows", rows}};
  for (const Column& column : columns)
    table["columns"].push_back({{"title", column.title}, {"is_number", column.is_number}});
  return table;
}

}  // namespace tilewright::report
