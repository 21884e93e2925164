// Scales the points of a plot to its axes, for plot.html to draw, and gives tables the form that table.html takes.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "support/table.h"

namespace tilewright::report {

// The page's style sheet gives each its colour.
enum class Ink : std::uint8_t { kTuned, kDefault, kGuide, kGreen, kPurple, kRose };
enum class Mark : std::uint8_t { kDots, kLine };

struct Point {
  double x = 0;
  double y = 0;
  std::string label;  // Shown when the pointer is over a dot.
};

struct Series {
  std::string name;
  Ink ink = Ink::kTuned;
  Mark mark = Mark::kDots;
  std::vector<Point> points;
};

enum class Spacing : std::uint8_t { kLinear, kLogarithmic, kLogarithmicAcross };

struct Plot {
  std::string x_title;
  std::string y_title;
  Spacing spacing = Spacing::kLinear;  // Logarithmic axes need positive values.
  std::vector<Series> series;
};

nlohmann::json lay_out(const Plot& plot);
nlohmann::json table(const std::vector<Column>& columns, const nlohmann::json& rows);

}  // namespace tilewright::report
