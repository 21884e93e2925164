// Compiler::with_cached_build. Trouble with the cache costs a build and a warning, and is never an error.
#include <bitset>

#include "compiler/cache/key.h"
#include "compiler/cache/settings.h"
#include "compiler/cache/store.h"
#include "compiler/dead_ends.h"
#include "support/hash.h"

namespace tilewright {
namespace {

// In memory, from where it can be loaded even if every folder is mounted noexec.
File build_in_memory(const Compiler& compiler, const CacheOptions& options) {
  File library = File::in_memory();
  compiler.build(library.proc_path(), {.require_tuned = options.require_tuned});
  if (options.on_warning) report_dead_ends(compiler.compilation().float32_backend().model().graph, options.on_warning);
  return library;
}

// dlopen answers a path that it has seen with the library that it loaded then, and descriptors are reused. So the path
// spells out the hash of the contents, with "./" and "/" for its bits.
std::string path_for_dlopen(const File& library) {
  std::string path = "/";
  for (const char bit : std::bitset<64>(hash_file(library.proc_path(), 0)).to_string()) path += bit == '1' ? "./" : "/";
  return path + library.proc_path();
}

}  // namespace

void Compiler::with_cached_build(const std::function<void(const std::string& path)>& load,
                                 const CacheOptions& options) const {
  const auto warn = [&](const Message& cause) {
    const Notes& listener = options.on_warning ? options.on_warning : compilation_->options().on_note;
    listener(say("this build is not cached: ", cause, "; see TILEWRIGHT_CACHE_DIR and TILEWRIGHT_CACHE_SIZE"));
  };
  const std::string folder = cache_folder(options);
  const std::int64_t limit = cache_limit(options);
  const bool has_trials_in_memory = compilation_->options().log.empty() && !compilation_->log().targets().empty();
  if (folder.empty() && limit > 0) warn("HOME is not set");
  if (folder.empty() || limit <= 0 || has_trials_in_memory)
    return load(path_for_dlopen(build_in_memory(*this, options)));

  // This compiler may have read its files before they last changed, and the key is of what they hold now.
  const auto reopened = [&] {
    return Compiler(std::make_unique<Compilation>(compilation_->source(), compilation_->options()));
  };
  const auto current_key = [&] { return build_key(reopened().compilation(), options.require_tuned); };
  const std::uint64_t key = current_key();

  std::optional<CacheSlot> slot;
  std::optional<std::string> entry;
  const auto try_cache = [&](const auto& step) {
    try {
      entry = step();
    } catch (const InputError& error) {
      slot.reset();
      warn(error.message());
    }
  };
  try_cache([&] { return slot.emplace(folder, key).find_or_claim(); });
  if (entry) return load(*entry);

  const File library = build_in_memory(reopened(), options);
  // A file may have changed during the build, as a log does while it is being tuned.
  if (slot && current_key() == key) try_cache([&] { return slot->store(library, limit); });
  if (!entry) slot.reset();
  load(entry ? *entry : path_for_dlopen(library));
}

}  // namespace tilewright
