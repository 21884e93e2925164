// Starts other programs. The compiler may be a guest in any process, so a child inherits neither that process's
// descriptors, but for the standard three, nor its blocked signals.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tilewright {

struct ChildOptions {
  static constexpr pid_t kNewGroup = 0;

  std::vector<std::pair<int, int>> descriptors;  // One of ours, and its number in the child.
  std::optional<pid_t> group;                    // Outside our process group, Ctrl-C does not reach it.
};

// The first argument is the program's path. Throws InputError if it cannot be run.
pid_t start_child(std::vector<std::string> arguments, const ChildOptions& options);

// Returns the status as waitpid gives it, or 0 if the host program ignores SIGCHLD or has reaped the child itself.
int await_child(pid_t child);

}  // namespace tilewright
