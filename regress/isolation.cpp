#include "regress/isolation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <system_error>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

int checked(int result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

[[noreturn]] void run_child(const std::function<std::string()>& work, const Wording& wording, int answer_file) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  std::string answer;
  bool succeeded = false;
  try {
    answer = work();
    succeeded = true;
  } catch (const InputError& error) {
    answer = error.message().text(wording);
  } catch (const InternalError& error) {
    answer = concat("internal error: ", error.what());
  } catch (const std::exception& error) {
    answer = error.what();
  }
  const bool is_written = write(answer_file, answer.data(), answer.size()) == std::ssize(answer);
  _exit(succeeded && is_written ? 0 : 1);
}

}  // namespace

std::string run_isolated(const std::function<std::string()>& work, const Wording& wording) {
  const int answer_file = checked(memfd_create("answer", MFD_CLOEXEC), "cannot create a file in memory");
  std::cout.flush();
  const pid_t child = checked(fork(), "cannot start a process");
  if (child == 0) run_child(work, wording, answer_file);

  int status = 0;
  checked(waitpid(child, &status, 0), "cannot wait for a process");
  std::string answer(lseek(answer_file, 0, SEEK_END), '\0');
  checked(static_cast<int>(pread(answer_file, answer.data(), answer.size(), 0)), "cannot read a process's answer");
  close(answer_file);
  if (WIFSIGNALED(status)) throw InputError({.cause = concat("the process crashed: ", strsignal(WTERMSIG(status)))});
  if (WEXITSTATUS(status) != 0) throw InputError({.cause = answer.empty() ? "the process ended early" : answer});
  return answer;
}

}  // namespace tilewright
