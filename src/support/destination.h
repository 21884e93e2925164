// Where the bytes go that are written to a path.
#pragma once

#include <optional>
#include <string>

namespace tilewright {

struct Destination {
  std::string path;  // With the symbolic links at its end followed. The file need not exist.
  // A pipe, a device or an open descriptor. It is written into, whereas a regular file is replaced.
  bool is_stream = false;
  std::optional<int> descriptor;  // For a name such as /dev/stdout or /dev/fd/3.
};

// Throws InputError if the path cannot be followed, as through a loop of links.
Destination destination_of(const std::string& path);

}  // namespace tilewright
