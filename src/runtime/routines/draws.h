// Where the random operators get their seeds.
#pragma once

#include <cstdint>

namespace tilewright {

enum class Seeding : std::uint8_t {
  kGiven,      // Each session draws the same series of numbers.
  kFresh,      // The numbers differ in each session and process, and after a fork.
  kRepeating,  // Each run draws the same numbers, so that two builds can be compared.
};

// A draw is one tensor of random numbers. Each session counts its own.
class Draws {
 public:
  // For the reference interpreter, which draws what a run with kRepeating does.
  static Draws repeating() { return Draws(true); }
  Draws() = default;

  std::uint64_t next_seed(Seeding seeding, std::uint64_t given);
  void end_run() { in_run_ = 0; }

 private:
  explicit Draws(bool always_repeats) : always_repeats_(always_repeats) {}

  bool always_repeats_ = false;
  std::uint64_t in_session_ = 0;
  std::uint64_t in_run_ = 0;
};

}  // namespace tilewright
