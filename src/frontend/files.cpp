#include "frontend/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace tilewright::frontend {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void refuse(const std::string& path, const std::string& action, int error) {
  throw InputError({.where = path, .cause = "cannot " + action + ": " + std::generic_category().message(error)});
}

}  // namespace

MappedFile map_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) refuse(path, "read the file", errno);
  if (!S_ISREG(status.st_mode)) {
    throw InputError(
        {.where = path, .cause = S_ISDIR(status.st_mode) ? "this is a folder, not a file" : "not a regular file"});
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) refuse(path, "read the file", errno);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fileno(file.get()), 0);
  if (memory == MAP_FAILED) refuse(path, "map the file", errno);
  return {{static_cast<std::byte*>(memory), [size](std::byte* start) { munmap(start, size); }}, size};
}

void write_file(const std::string& path, std::string_view contents) {
  const std::string draft = path + "." + std::to_string(getpid()) + ".part";
  const File file(std::fopen(draft.c_str(), "wbe"), std::fclose);
  if (file && std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size() &&
      std::fflush(file.get()) == 0 && std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int error = errno;
  unlink(draft.c_str());
  refuse(path, "write the file", error);
}

Array share_or_copy(DType type, Dims dims, std::shared_ptr<std::byte> data) {
  constexpr std::int64_t kWorthSharing = 4096;
  const std::int64_t bytes = element_count(dims) * bytes_of(type);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(data.get()) % facts_of(type).bytes == 0;
  if (bytes >= kWorthSharing && is_aligned) return {type, std::move(dims), std::move(data)};
  Array copy(type, std::move(dims));
  std::copy_n(data.get(), bytes, copy.bytes().data());
  return copy;
}

Array with_plain_bools(Array array) {
  if (array.type() != DType::kBool) return array;
  for (std::uint8_t& truth : array.elements<std::uint8_t>()) {
    if (truth > 1) truth = 1;
  }
  return array;
}

InputError located(const InputError& error, const std::string& where) {
  const Problem& problem = error.problem();
  return InputError({problem.where.empty() ? where : problem.where, problem.cause, problem.fix});
}

}  // namespace tilewright::frontend
