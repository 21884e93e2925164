#include "support/files.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "support/array.h"
#include "support/error.h"
#include "support/open_file.h"
#include "support/text.h"

namespace tilewright {
namespace {

struct Unmap {
  std::size_t size = 0;
  void operator()(std::byte* start) const { munmap(start, size); }
};

}  // namespace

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
  return {{static_cast<std::byte*>(memory), Unmap{size}}, size};
}

void release_pages(const std::shared_ptr<std::byte>& owner, std::span<std::byte> part) {
  if (std::get_deleter<Unmap>(owner) == nullptr) return;
  const auto page = static_cast<std::size_t>(getpagesize());
  void* first = part.data();
  std::size_t bytes = part.size();
  if (std::align(page, page, first, bytes) != nullptr) madvise(first, bytes - bytes % page, MADV_DONTNEED);
}

// Here, because the rest of Array is built for Windows too.
void Array::release_pages() const { tilewright::release_pages(data_, bytes()); }

void for_each_piece(const MappedFile& file, std::size_t offset, std::size_t size,
                    const std::function<void(std::span<const std::byte>)>& visit) {
  constexpr std::size_t kPieceBytes = 4 << 20;
  for (std::size_t done = 0; done < size; done += kPieceBytes) {
    const std::span piece(file.data.get() + offset + done, std::min(kPieceBytes, size - done));
    visit(piece);
    release_pages(file.data, piece);
  }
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
