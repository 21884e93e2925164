#include "support/child.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <set>
#include <system_error>

#include "support/error.h"

namespace tilewright {
namespace {

void pass_only(const std::vector<std::pair<int, int>>& descriptors, posix_spawn_file_actions_t& files) {
  std::set<int> unwanted;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    unwanted.insert(std::stoi(entry.path().filename()));
  // By way of a spare number, since before glibc 2.29 a descriptor that keeps its own is still closed on exec.
  const int spare = std::max(*unwanted.rbegin(), STDERR_FILENO) + 1;
  unwanted.insert(spare);
  for (const auto& [ours, theirs] : descriptors) {
    ::posix_spawn_file_actions_adddup2(&files, ours, spare);
    ::posix_spawn_file_actions_adddup2(&files, spare, theirs);
    unwanted.erase(theirs);
  }
  for (const int other : unwanted) {
    if (other > STDERR_FILENO) ::posix_spawn_file_actions_addclose(&files, other);
  }
}

}  // namespace

pid_t start_child(std::vector<std::string> arguments, const ChildOptions& options) {
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (std::string& word : arguments) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  pass_only(options.descriptors, files);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  for (const int signal : {SIGCHLD, SIGPIPE, SIGTERM}) ::sigaddset(&signals, signal);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setpgroup(&attributes, options.group.value_or(0));
  const int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (options.group ? POSIX_SPAWN_SETPGROUP : 0);
  ::posix_spawnattr_setflags(&attributes, static_cast<short>(flags));
  pid_t child = 0;
  const int error = ::posix_spawn(&child, words[0], &files, &attributes, words.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw InputError({arguments[0], "cannot run it: " + std::generic_category().message(error)});
  return child;
}

int await_child(pid_t child) {
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return status;
}

}  // namespace tilewright
