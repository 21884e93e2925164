#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "cli/wording.h"
#include "support/format.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr double kSecondsBetweenBars = 0.2;
constexpr double kSecondsBetweenLines = 10;
constexpr int kWidestBar = 30;
constexpr int kNarrowestBar = 6;

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string duration_text(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  const auto two_digits = [](std::int64_t value) { return concat(value < 10 ? "0" : "", value); };
  if (whole < 60) return concat(whole, " s");
  if (whole < 3600) return concat(whole / 60, " min ", two_digits(whole % 60), " s");
  return concat(whole / 3600, " h ", two_digits(whole / 60 % 60), " min");
}

ProgressDisplay::ProgressDisplay(std::optional<std::int64_t> trial_limit)
    : trial_limit_(trial_limit), is_terminal_(can_redraw()) {}

TuneObserver ProgressDisplay::observer() {
  return {.on_stage = [this](const std::string& stage) { print_line(stage); },
          .on_warning = [this](const Message& warning) { print_line("warning: " + worded(warning)); },
          .on_trial = [this](const TuneProgress& progress) { show(progress); }};
}

void ProgressDisplay::print_line(const std::string& text) {
  erase_bar();
  std::cerr << printable(text) + "\n";
}

void ProgressDisplay::show(const TuneProgress& progress) {
  latest_ = progress;
  const bool is_due =
      !shown_at_ || progress.seconds - *shown_at_ >= (is_terminal_ ? kSecondsBetweenBars : kSecondsBetweenLines);
  if (!is_due && progress.trials != trial_limit_) return;
  shown_at_ = progress.seconds;
  is_terminal_ ? draw_bar() : print_line(status());
}

std::string ProgressDisplay::status() const {
  return concat(
      trial_limit_ ? concat(latest_.trials, "/", *trial_limit_, " trials") : count_of(latest_.trials, "trial"),
      latest_.failed_trials > 0 ? concat(" (", latest_.failed_trials, " failed)") : "", ", ",
      duration_text(latest_.seconds_left), " left, about ", cost_text(latest_.estimated_cost), " (",
      fixed(latest_.estimated_gain(), 2), "x)");
}

// A line that wrapped could not be redrawn, so the bar takes only the room that the text leaves.
void ProgressDisplay::draw_bar() {
  const int columns = terminal_columns() - 1;
  std::string line = status().substr(0, columns);
  if (const int width = std::min(kWidestBar, columns - static_cast<int>(line.size()) - 3); width >= kNarrowestBar) {
    const double done = latest_.seconds / (latest_.seconds + latest_.seconds_left);
    const auto filled = static_cast<int>(std::lround(done * width));
    line = concat("[", std::string(filled, '#'), std::string(width - filled, '-'), "] ", line);
  }
  std::cerr << concat("\r", line, "\x1b[K");
  has_bar_ = true;
}

void ProgressDisplay::erase_bar() {
  if (std::exchange(has_bar_, false)) std::cerr << "\r\x1b[K";
}

}  // namespace tilewright
