#include "support/destination.h"

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "support/open_file.h"

namespace tilewright {

namespace fs = std::filesystem;

Destination destination_of(const std::string& path) {
  // Calling stat first applies the kernel's rules for following symbolic links, before the loop below reads them.
  struct stat status{};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) refuse_file(path, "write");

  fs::path end = path;
  std::error_code missing;
  for (; fs::is_symlink(end, missing); end = end.parent_path() / fs::read_symlink(end)) {
    if (fs::equivalent(end.parent_path(), "/proc/self/fd", missing))
      return {.path = path, .is_stream = true, .descriptor = std::stoi(end.filename())};
  }
  const bool is_stream = exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
  return {.path = is_stream ? path : end.string(), .is_stream = is_stream};
}

}  // namespace tilewright
