#include "report/charts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "support/text.h"

namespace tilewright::report {
namespace {

constexpr double kWidth = 540;
constexpr double kHeight = 340;
constexpr double kLeft = 64;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 44;

std::string_view class_of(Ink ink) {
  constexpr std::array<std::string_view, 3> kClasses{"tuned", "default", "guide"};
  return kClasses[std::to_underlying(ink)];
}

// The least of 1, 2, 5, 10, 20 and so on, in both directions, that is at least `value`.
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
  Scale(const Plot& plot, double Point::* coordinate) : is_logarithmic_(plot.spacing == Spacing::kLogarithmic) {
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

  double share(double value) const { return (warp(value) - low_) / (high_ - low_); }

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

std::string text_at(double x, double y, std::string_view anchor, std::string_view text) {
  return concat("<text x='", x, "' y='", y, "' text-anchor='", anchor, "'>", escaped(text), "</text>");
}

std::string legend_entry(Ink ink, std::string_view name) {
  return concat("<span class='key ", class_of(ink), "'></span>", escaped(name), " ");
}

std::string figure(const std::string& legend, double width, double height, const std::string& drawing) {
  return concat("<p class='legend'>", legend, "</p><svg role='img' viewBox='0 0 ", width, " ", height, "'>", drawing,
                "</svg>\n");
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    if (std::string_view("&<>\"'").contains(c)) {
      html += concat("&#", static_cast<int>(c), ";");
    } else {
      html += c;
    }
  }
  return html;
}

std::string draw(const Plot& plot) {
  const Scale across(plot, &Point::x);
  const Scale up(plot, &Point::y);
  const auto x_of = [&](double value) { return std::lerp(kLeft, kRight, across.share(value)); };
  const auto y_of = [&](double value) { return std::lerp(kBottom, kTop, up.share(value)); };

  std::string svg;
  for (const double tick : across.ticks()) {
    svg += concat("<path class='grid' d='M", x_of(tick), " ", kTop, "V", kBottom, "'/>",
                  text_at(x_of(tick), kBottom + 16, "middle", concat(tick)));
  }
  for (const double tick : up.ticks()) {
    svg += concat("<path class='grid' d='M", kLeft, " ", y_of(tick), "H", kRight, "'/>",
                  text_at(kLeft - 6, y_of(tick) + 4, "end", concat(tick)));
  }
  svg += text_at((kLeft + kRight) / 2, kHeight - 6, "middle", plot.x_title);
  svg += concat("<g transform='rotate(-90)'>", text_at(-(kTop + kBottom) / 2, 12, "middle", plot.y_title), "</g>");

  std::string legend;
  for (const Series& series : plot.series) {
    legend += legend_entry(series.ink, series.name);
    const bool is_line = series.mark == Mark::kLine;
    svg += concat("<g class='", class_of(series.ink), "'>", is_line ? "<polyline points='" : "");
    for (const auto& [x, y, label] : series.points) {
      svg += is_line ? concat(x_of(x), ",", y_of(y), " ")
                     : concat("<circle cx='", x_of(x), "' cy='", y_of(y), "' r='", series.points.size() > 200 ? 2 : 4,
                              "'><title>", escaped(label), "</title></circle>");
    }
    svg += is_line ? "'/></g>" : "</g>";
  }
  return figure(legend, kWidth, kHeight, svg);
}

std::string draw(const std::vector<BarPair>& pairs, const std::function<std::string(double)>& time_text) {
  constexpr double kRowHeight = 24;
  constexpr double kLabelWidth = 220;
  constexpr double kLongestBar = 220;
  constexpr std::size_t kLongestLabel = 32;
  double slowest = 1e-9;
  for (const BarPair& pair : pairs) slowest = std::max({slowest, pair.default_time, pair.tuned_time});

  std::string svg;
  double top = 0;
  for (const auto& [label, default_time, tuned_time] : pairs) {
    const auto length = [&](double time) { return kLongestBar * time / slowest; };
    const auto bar = [&](Ink ink, double offset, double time) {
      return concat("<rect class='", class_of(ink), "' x='", kLabelWidth, "' y='", top + offset, "' width='",
                    length(time), "' height='9'/>");
    };
    const std::string shown =
        label.size() > kLongestLabel ? label.substr(0, 12) + "…" + label.substr(label.size() - 19) : label;
    svg += concat(
        "<g><title>", escaped(label), ": ", time_text(default_time), " to ", time_text(tuned_time), "</title>",
        text_at(kLabelWidth - 6, top + 15, "end", shown), bar(Ink::kDefault, 2, default_time),
        bar(Ink::kTuned, 11, tuned_time),
        text_at(kLabelWidth + length(std::max(default_time, tuned_time)) + 6, top + 15, "start", time_text(tuned_time)),
        "</g>");
    top += kRowHeight;
  }
  return figure(legend_entry(Ink::kDefault, "default") + legend_entry(Ink::kTuned, "tuned"), kWidth, top, svg);
}

}  // namespace tilewright::report
