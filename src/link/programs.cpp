#include "link/programs.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/child.h"
#include "support/text.h"

namespace tilewright {
namespace {

// A shell writes the exit status to a file, because waitpid cannot get it in a host program that ignores SIGCHLD or
// reaps every child. Returns nothing if that shell was killed.
std::string exit_status_of(const std::vector<std::string>& arguments, ChildOptions options) {
  const File status = File::in_memory();
  options.descriptors.emplace_back(status.descriptor(), status.descriptor());
  std::vector<std::string> command{"/bin/sh", "-c", R"("$@"; printf %s $? >"$0")", status.proc_path()};
  command.append_range(arguments);
  await_child(start_child(command, options));
  return status.read(status.size());
}

}  // namespace

void run_program(const std::vector<std::string>& arguments, std::initializer_list<const File*> inputs,
                 const File& output) {
  const File messages = File::in_memory();
  ChildOptions options{.descriptors = {{output.descriptor(), STDOUT_FILENO}, {messages.descriptor(), STDERR_FILENO}},
                       .group = ChildOptions::kNewGroup};
  for (const File* input : inputs) options.descriptors.emplace_back(input->descriptor(), input->descriptor());
  const std::string status = exit_status_of(arguments, options);
  if (status == "0") return;
  const std::string said = messages.read(2000);
  for (const int cause : {ENOSPC, EDQUOT, EFBIG, ENOMEM}) {
    if (said.contains(std::strerror(cause)))
      throw InputError({"", concat("cannot write the library: ", std::strerror(cause))});
  }
  throw InternalError(concat(arguments[0], " ended with status ", status, ": ", said));
}

void run_aloud(const std::vector<std::string>& arguments, const File& output, const Problem& failure) {
  if (exit_status_of(arguments, {.descriptors = {{output.descriptor(), STDOUT_FILENO}}}) != "0")
    throw InputError(failure);
}

}  // namespace tilewright
