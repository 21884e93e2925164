#include "emulator/files/disk.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "support/error.h"
#include "support/text.h"

namespace tilewright::emulator {
namespace {

[[noreturn]] void refuse(const std::string& path, const char* action,
                         std::error_code error = {errno, std::generic_category()}) {
  throw InputError({path, concat("cannot ", action, " the file: ", error.message())});
}

}  // namespace

std::string read_file(const std::string& path, std::uint64_t most_bytes) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) refuse(path, "read", error);
  if (size > most_bytes)
    throw InputError({path, concat("the file has ", size, " bytes, and the limit is ", most_bytes)});
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents))) refuse(path, "read");
  return contents;
}

void write_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  const std::string draft = concat(path, ".", getpid(), ".part");
  std::ofstream out(draft, std::ios::binary);
  if (!out) refuse(path, "write");
  try {
    write(out);
    if (!out.flush() || std::rename(draft.c_str(), path.c_str()) != 0) refuse(path, "write");
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace tilewright::emulator
