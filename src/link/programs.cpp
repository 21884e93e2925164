#include "link/programs.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/child.h"
#include "support/text.h"

namespace tilewright {

void run_program(const std::vector<std::string>& arguments, std::initializer_list<const File*> inputs,
                 const File& output) {
  const File messages = File::in_memory();
  ::lseek(output.descriptor(), 0, SEEK_END);
  ChildOptions options{.descriptors = {{output.descriptor(), STDOUT_FILENO}, {messages.descriptor(), STDERR_FILENO}},
                       .group = ChildOptions::kNewGroup};
  for (const File* input : inputs) options.descriptors.emplace_back(input->descriptor(), input->descriptor());
  const int status = await_child(start_child(arguments, options));
  if (status == 0) return;
  const std::string said = messages.read(2000);
  for (const int cause : {ENOSPC, EDQUOT, EFBIG, ENOMEM}) {
    if (said.contains(std::strerror(cause)))
      throw InputError({"", concat("cannot write the library: ", std::strerror(cause))});
  }
  throw InternalError(concat(arguments[0], " ended with status ", status, ": ", said));
}

void run_aloud(const std::vector<std::string>& arguments, const File& output, const Problem& failure) {
  if (await_child(start_child(arguments, {.descriptors = {{output.descriptor(), STDOUT_FILENO}}})) != 0)
    throw InputError(failure);
}

}  // namespace tilewright
