// Shows a tuning run on standard error: a bar that is redrawn on a terminal, and a plain line now and then elsewhere.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tilewright/tuning.h"

namespace tilewright {

// As "42 s", "3 min 05 s" or "1 h 20 min".
std::string duration_text(double seconds);

class ProgressDisplay {
 public:
  explicit ProgressDisplay(std::optional<std::int64_t> trial_limit);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { erase_bar(); }

  // It refers to this display.
  TuneObserver observer();
  const TuneProgress& latest() const { return latest_; }

  void print_line(const std::string& text);

 private:
  void show(const TuneProgress& progress);
  std::string status() const;
  void draw_bar();
  void erase_bar();

  std::optional<std::int64_t> trial_limit_;
  bool is_terminal_;
  bool has_bar_ = false;
  TuneProgress latest_;
  std::optional<double> shown_at_;
};

}  // namespace tilewright
