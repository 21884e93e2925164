#include "support/files.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdio>
#include <fstream>

#include "support/error.h"
#include "support/open_file.h"
#include "support/text.h"

namespace tilewright {

MappedFile map_file(const std::string& path, std::size_t most_bytes) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) refuse_file(path, "read");
  if (!S_ISREG(status.st_mode))
    throw InputError({path, S_ISDIR(status.st_mode) ? "this is a folder, not a file" : "not a regular file"});
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size > most_bytes)
    throw InputError({path, concat("the file has ", size, " bytes, and the limit is ", most_bytes)});
  if (size == 0) return {};
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) refuse_file(path, "read");
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fileno(file.get()), 0);
  if (memory == MAP_FAILED) refuse_file(path, "map");
  return {{static_cast<std::byte*>(memory), [size](std::byte* start) { munmap(start, size); }}, size};
}

void write_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  File file = File::pending(path);
  std::ofstream out(file.proc_path(), std::ios::binary);
  write(out);
  if (!out.flush()) refuse_file(path, "write");
  file.publish();
}

void write_file(const std::string& path, std::string_view contents) {
  write_file(path, [&](std::ostream& out) { out << contents; });
}

}  // namespace tilewright
