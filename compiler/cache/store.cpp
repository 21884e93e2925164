#include "compiler/cache/store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <thread>

#include "measure/interrupt.h"
#include "support/files.h"
#include "support/hash.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

Problem system_problem(const fs::path& path, std::string_view action) {
  return {path, concat("cannot ", action, ": ", std::strerror(errno))};
}

// Entries are code that gets loaded, and they hold a model's weights.
fs::path private_folder(const std::string& given) {
  const fs::path folder = (fs::absolute(given) / "").parent_path();
  std::error_code reported_by_mkdir;
  fs::create_directories(folder.parent_path(), reported_by_mkdir);
  struct stat status{};
  if ((::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) || ::stat(folder.c_str(), &status) != 0)
    throw InputError(system_problem(folder, "create the folder"));
  if (!S_ISDIR(status.st_mode)) throw InputError({folder, "this is a file, not a folder"});
  if (status.st_uid != ::geteuid()) throw InputError({folder, "the folder belongs to another user"});
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) throw InputError({folder, "other users can write to the folder"});
  if (struct statvfs mount{}; ::statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0)
    throw InputError({folder, "its file system is mounted noexec"});
  return folder;
}

std::string entry_name(std::uint64_t key, std::uint64_t hash) { return concat(to_hex(key), "-", to_hex(hash), ".so"); }

std::uint64_t leading_hex(std::string_view text) {
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, 16);
  return number;
}

bool has_hash(const fs::path& file, std::uint64_t hash) {
  try {
    return hash_file(file, 0) == hash;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

CacheSlot::CacheSlot(const std::string& folder, std::uint64_t key) : folder_(private_folder(folder)), key_(key) {
  const fs::path path = folder_ / "lock";
  lock_file_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (lock_file_ >= 0) return;
  // A read-only cache still serves what it has.
  obstacle_to_writing_ = system_problem(folder_, "write to the folder");
  lock_file_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (lock_file_ < 0) throw InputError(*obstacle_to_writing_);
}

CacheSlot::~CacheSlot() {
  // Closing alone would leave the lock to a child that another thread has forked meanwhile.
  struct flock everything{.l_type = F_UNLCK};
  ::fcntl(lock_file_, F_OFD_SETLK, &everything);
  ::close(lock_file_);
}

std::optional<std::string> CacheSlot::find_or_claim() {
  lock(F_RDLCK);
  if (std::optional<std::string> path = find()) return path;
  if (obstacle_to_writing_) throw InputError(*obstacle_to_writing_);
  lock(F_UNLCK);
  lock(F_WRLCK);
  std::optional<std::string> built_meanwhile = find();
  if (built_meanwhile) lock(F_RDLCK);
  return built_meanwhile;
}

std::string CacheSlot::store(const File& library, std::int64_t most_bytes) {
  if (library.size() > most_bytes)
    throw InputError({folder_, concat("the library has ", library.size(), " bytes, and the limit is ", most_bytes)});
  trim(most_bytes - library.size());
  const fs::path path = folder_ / entry_name(key_, hash_file(library.proc_path(), 0));
  File entry = File::pending(path, S_IRWXU);
  const MappedFile contents = map_file(library.proc_path());
  entry.write_at(0, {contents.data.get(), contents.size});
  entry.publish();
  lock(F_RDLCK);
  return path;
}

// The user may have named a folder that holds other files too.
std::vector<CacheSlot::Entry> CacheSlot::entries() const {
  std::vector<Entry> found;
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_, gone)) {
    const std::string name = file.path().filename();
    const std::uint64_t key = leading_hex(name);
    const std::uint64_t hash = leading_hex(name.substr(name.find('-') + 1));
    if (name != entry_name(key, hash)) continue;
    const auto bytes = static_cast<std::int64_t>(file.file_size(gone));
    if (!gone) found.push_back({file.path(), key, hash, bytes, file.last_write_time(gone)});
  }
  return found;
}

std::optional<std::string> CacheSlot::find() const {
  for (const Entry& entry : entries()) {
    if (entry.key != key_ || !has_hash(entry.path, entry.hash)) continue;
    std::error_code read_only;
    fs::last_write_time(entry.path, fs::file_time_type::clock::now(), read_only);
    return entry.path;
  }
  return std::nullopt;
}

// Leaves those that are being loaded. One that is loaded already lives on without its name.
void CacheSlot::trim(std::int64_t most_bytes) const {
  std::vector<Entry> all = entries();
  // This key's own come first, since they are damaged.
  std::ranges::sort(all, {}, [&](const Entry& entry) { return std::pair(entry.key != key_, entry.last_use); });
  std::int64_t total = 0;
  for (const Entry& entry : all) total += entry.bytes;
  for (const Entry& entry : all) {
    const bool is_own = entry.key == key_;
    if (!is_own && (total <= most_bytes || !try_lock(entry.key, F_WRLCK))) continue;
    if (std::error_code stays; fs::remove(entry.path, stays)) total -= entry.bytes;
    if (!is_own) try_lock(entry.key, F_UNLCK);
  }
}

// Such a lock belongs to the open file and not to the process, so it also keeps threads apart.
bool CacheSlot::try_lock(std::uint64_t key, int kind) const {
  struct flock byte{
      .l_type = static_cast<decltype(flock::l_type)>(kind), .l_start = static_cast<off_t>(key / 4), .l_len = 1};
  if (::fcntl(lock_file_, F_OFD_SETLK, &byte) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw InputError(system_problem(folder_, "lock a file"));
}

// Polls, since a wait for another's build has to be interruptible.
void CacheSlot::lock(int kind) const {
  while (!try_lock(key_, kind)) {
    stop_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace tilewright
