// Errors, sorted by who must act: the user (exit status 2) or we (exit status 3).
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilewright {

struct Problem {
  std::string where;  // The node, file or option. May be empty.
  std::string cause;
  std::string fix;  // May be empty.
};

// Bad usage or input. Reads "where: cause", then "fix: ..." on a line of its own.
class InputError : public std::runtime_error {
 public:
  explicit InputError(Problem problem);
  const Problem& problem() const { return problem_; }

 private:
  Problem problem_;
};

class InternalError : public std::logic_error {
 public:
  explicit InternalError(std::string_view what, std::source_location at = std::source_location::current());
};

inline void check(bool holds, std::string_view invariant, std::source_location at = std::source_location::current()) {
  if (!holds) throw InternalError(invariant, at);
}

}  // namespace tilewright
