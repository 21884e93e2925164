// The build cache's folder, which any number of threads and processes may share.
//
// An entry is the file KEY-HASH.so, where HASH is that of its contents. So damage shows, and a path never stands for
// two libraries, which dlopen would confuse. Its modification time is that of its last use.
//
// Each key has a lock: one byte of the file `lock`. Readers of the entry share it, and whoever writes or removes the
// entry holds it alone. The system releases it if its holder dies.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/open_file.h"

namespace tilewright {

// The place of one key in the cache. Its lock is held until this is destroyed.
class CacheSlot {
 public:
  // Creates the folder if need be. Throws InputError if code may not be loaded from it, as when others can write there.
  CacheSlot(const std::string& folder, std::uint64_t key);
  CacheSlot(const CacheSlot&) = delete;
  CacheSlot& operator=(const CacheSlot&) = delete;
  ~CacheSlot();

  // The path of the entry, if it is whole. If not, the caller is now the only one who may `store` it, and others wait.
  // Throws InputError if nothing can be stored.
  std::optional<std::string> find_or_claim();
  // Returns the entry's path. The least recently used entries go, until all fit in `most_bytes`.
  std::string store(const File& library, std::int64_t most_bytes);

 private:
  struct Entry {
    std::filesystem::path path;
    std::uint64_t key = 0;
    std::uint64_t hash = 0;
    std::int64_t bytes = 0;
    std::filesystem::file_time_type last_use;
  };

  std::vector<Entry> entries() const;
  std::optional<std::string> find() const;
  void trim(std::int64_t most_bytes) const;

  bool try_lock(std::uint64_t key, int kind) const;
  void lock(int kind) const;

  std::filesystem::path folder_;
  std::uint64_t key_;
  int lock_file_ = -1;
  std::optional<Problem> obstacle_to_writing_;
};

}  // namespace tilewright
