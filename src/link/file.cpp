#include "link/file.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {

File::File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {
  if (descriptor < 0) fail("open");
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      path_(std::move(other.path_)),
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
  const std::string partial_path = concat(path, ".partial", ::gettid());
  File file(::open(partial_path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, permissions), path);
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
  if (std::rename(partial_path_.c_str(), path_.c_str()) != 0) fail("write");
  partial_path_.clear();
}

void File::fail(std::string_view action) const {
  const int cause = errno;
  throw InputError({path_, concat("cannot ", action, " it: ", std::strerror(cause))});
}

void run_program(const std::vector<std::string>& arguments, std::initializer_list<const File*> inputs,
                 const File& output) {
  const File messages = File::in_memory();
  ::lseek(output.descriptor(), 0, SEEK_END);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const File* input : inputs)
    ::posix_spawn_file_actions_adddup2(&actions, input->descriptor(), input->descriptor());
  ::posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, messages.descriptor(), STDERR_FILENO);
  // A group of its own leaves it to us what Ctrl-C means.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  pid_t child = 0;
  const int error = ::posix_spawn(&child, words[0], &actions, &attributes, words.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw InputError({arguments[0], concat("cannot run it: ", std::strerror(error)), "reinstall Tilewright"});

  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  if (status == 0) return;
  const std::string said = messages.read(2000);
  for (const int cause : {ENOSPC, EDQUOT, EFBIG, ENOMEM}) {
    if (said.contains(std::strerror(cause)))
      throw InputError({"", concat("cannot write the library: ", std::strerror(cause))});
  }
  throw InternalError(concat(arguments[0], " ended with status ", status, ": ", said));
}

}  // namespace tilewright
