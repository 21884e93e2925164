#include "support/open_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>
#include <vector>

#include "support/destination.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string partial_name(const std::string& path) { return concat(path, ".partial", ::syscall(SYS_gettid)); }

}  // namespace

File::File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {
  // In a host that has closed its standard streams, a file with one of their numbers would be replaced in a child.
  if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
    descriptor_ = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(descriptor);
  }
  if (descriptor_ < 0) fail("open");
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      path_(std::move(other.path_)),
      destination_(std::move(other.destination_)),
      partial_path_(std::exchange(other.partial_path_, "")) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!partial_path_.empty()) ::unlink(partial_path_.c_str());
}

File File::in_memory() { return {::memfd_create("tilewright", MFD_CLOEXEC), "a file in memory"}; }

File File::temporary() {
  const char* folder = std::getenv("TMPDIR");
  const std::string pattern = concat(folder != nullptr && *folder != '\0' ? folder : "/tmp", "/tilewright-XXXXXX");
  std::string path = pattern;
  File file(::mkostemp(path.data(), O_CLOEXEC), pattern);
  ::unlink(path.c_str());
  return file;
}

File File::pending(const std::string& path, int permissions) {
  const Destination destination = destination_of(path);
  if (destination.is_stream && !destination.descriptor && ::access(path.c_str(), W_OK) != 0) refuse_file(path, "write");
  File file = destination.is_stream ? temporary() : beside(destination.path, permissions);
  file.path_ = path;
  file.destination_ = destination;
  return file;
}

File File::beside(const std::string& path, int permissions) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  if (const int nameless = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, permissions); nameless >= 0) {
    return {nameless, path};
  }
  // Some file systems, such as NFS, lack O_TMPFILE.
  const std::string partial_path = partial_name(path);
  const int named = ::open(partial_path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, permissions);
  if (named < 0) refuse_file(path, "write");
  File file(named, path);
  file.partial_path_ = partial_path;
  return file;
}

File File::open(const std::string& path) { return {::open(path.c_str(), O_RDONLY | O_CLOEXEC), path}; }

std::string File::proc_path() const { return concat("/proc/self/fd/", descriptor_); }

std::int64_t File::size() const { return ::lseek(descriptor_, 0, SEEK_END); }

void File::write_at(std::int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::pwrite(descriptor_, bytes.data(), bytes.size(), offset));
    if (written < 0) fail("write");
    bytes = bytes.subspan(written);
    offset += written;
  }
}

std::string File::read(std::int64_t most_bytes) const {
  std::string text(most_bytes, '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(::pread(descriptor_, text.data(), text.size(), 0));
  if (count < 0) fail("read");
  text.resize(count);
  return text;
}

void File::publish() {
  if (destination_.is_stream) return copy_to_stream();
  const std::string& path = destination_.path;
  const auto link_as = [&](const std::string& name) {
    return ::linkat(AT_FDCWD, proc_path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  if (partial_path_.empty()) {
    if (link_as(path)) return;
    // linkat cannot replace a file, so it is linked under a temporary name and renamed.
    partial_path_ = partial_name(path);
    ::unlink(partial_path_.c_str());
    if (!link_as(partial_path_)) fail("write");
  }
  if (std::rename(partial_path_.c_str(), path.c_str()) != 0) fail("write");
  partial_path_.clear();
}

void File::copy_to_stream() const {
  // A descriptor is duplicated, since reopening its file would lose the offset and a shell's append mode (>>).
  const File stream(destination_.descriptor ? ::fcntl(*destination_.descriptor, F_DUPFD_CLOEXEC, 0)
                                            : ::open(path_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC),
                    path_);
  std::vector<char> piece(1 << 16);
  for (std::int64_t copied = 0; copied < size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(::pread(descriptor_, piece.data(), piece.size(), copied));
    const ssize_t written = count < 0 ? count : TEMP_FAILURE_RETRY(::write(stream.descriptor_, piece.data(), count));
    if (written < 0) fail("write");
    copied += written;
  }
}

void File::fail(std::string_view action) const { refuse_file(path_, action); }

void refuse_file(const std::string& path, std::string_view action) {
  const int cause = errno;
  throw InputError({path, concat("cannot ", action, " the file: ", std::strerror(cause))});
}

}  // namespace tilewright
