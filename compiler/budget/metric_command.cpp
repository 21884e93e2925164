#include "compiler/budget/metric_command.h"

#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <ranges>

#include "measure/interrupt.h"
#include "support/child.h"
#include "support/error.h"
#include "support/files.h"
#include "support/format.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Other programs want a library with a name, and its header beside it.
class NamedLibrary {
 public:
  explicit NamedLibrary(const CompiledModel& model)
      : folder_(std::filesystem::temp_directory_path() / "tilewright-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) refuse_file(folder_, "create");
    try {
      File library = File::pending(path(), 0777);
      link_shared_library(model, library);
      library.publish();
      write_file(folder_ + "/model.h", model.header);
    } catch (...) {
      remove();
      throw;
    }
  }
  NamedLibrary(const NamedLibrary&) = delete;
  NamedLibrary& operator=(const NamedLibrary&) = delete;
  ~NamedLibrary() { remove(); }

  std::string path() const { return folder_ + "/model.so"; }

 private:
  void remove() const {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string folder_;
};

std::optional<double> number_on_last_line(std::string_view text) {
  text = trimmed(text);
  text = trimmed(text.substr(text.rfind('\n') + 1));
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::string quoted_ending(std::string_view text) {
  constexpr std::size_t kMostBytes = 2000;
  text = trimmed(text);
  std::string lines;
  for (const auto line : std::views::split(text.substr(text.size() - std::min(text.size(), kMostBytes)), '\n'))
    lines += "\n  " + printable(std::string_view(line));
  return lines;
}

}  // namespace

double score_of(const CompiledModel& model, const std::string& command) {
  const NamedLibrary library(model);
  const File input = File::open("/dev/null");
  const File output = File::temporary();
  const File messages = File::temporary();
  const int status =
      await_child(start_child({"/bin/sh", "-c", concat(trimmed(command), " \"$1\""), "sh", library.path()},
                              {.descriptors = {{input.descriptor(), STDIN_FILENO},
                                               {output.descriptor(), STDOUT_FILENO},
                                               {messages.descriptor(), STDERR_FILENO}}}));
  stop_if_interrupted();
  const std::string printed = output.read(output.size());
  if (const std::optional<double> score = number_on_last_line(printed); score && status == 0) return *score;
  const std::string outcome = status == 0         ? "printed no number on its last line"
                              : WIFEXITED(status) ? concat("ended with status ", WEXITSTATUS(status))
                                                  : concat("was killed by signal ", WTERMSIG(status));
  const std::string said = quoted_ending(printed) + quoted_ending(messages.read(messages.size()));
  throw InputError({Term::kMetricCommand,
                    concat("'", printable(command), "' ", outcome, said.empty() ? ", and said nothing" : ":", said),
                    "it gets a library's path as its last argument, and must print a score, of which more is better"});
}

}  // namespace tilewright
