// Charts as inline SVG. Every string that they are given is text, and is escaped.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::report {

// Safe between tags and inside a quoted attribute.
std::string escaped(std::string_view text);

// The page's style sheet gives each its colour.
enum class Ink : std::uint8_t { kTuned, kDefault, kGuide };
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

enum class Spacing : std::uint8_t { kLinear, kLogarithmic };

struct Plot {
  std::string x_title;
  std::string y_title;
  Spacing spacing = Spacing::kLinear;  // Logarithmic axes need positive values.
  std::vector<Series> series;
};

std::string draw(const Plot& plot);

struct BarPair {
  std::string label;
  double default_time = 0;
  double tuned_time = 0;
};

std::string draw(const std::vector<BarPair>& pairs, const std::function<std::string(double)>& time_text);

}  // namespace tilewright::report
