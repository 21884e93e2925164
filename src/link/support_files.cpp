#include "link/support_files.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "link/programs.h"
#include "support/text.h"
#include "support/version.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

// Finds bin/ or lib/, whichever holds this code. Its path may be relative to the working directory.
fs::path find_own_folder() {
  Dl_info ignored{};
  link_map* module = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&find_own_folder), &ignored, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  // The main program has no name here, and dladdr's is only argv[0]. So take the path that was given to execve.
  const bool is_library = module != nullptr && module->l_name[0] != '\0';
  // NOLINTNEXTLINE(performance-no-int-to-ptr): getauxval returns pointers as integers.
  const char* path = is_library ? module->l_name : reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  std::error_code reported_on_use;
  return fs::canonical(path, reported_on_use).parent_path();
}

const fs::path& prefix() {
  static const fs::path kPrefix = find_own_folder().parent_path();
  return kPrefix;
}

// Runs on loading, before the host program can change its working directory.
__attribute__((constructor)) void remember_prefix() { prefix(); }

std::string existing(const fs::path& path) {
  if (::access(path.c_str(), R_OK) != 0) throw InputError({path, "this file is missing", "reinstall Tilewright"});
  return path;
}

fs::path cross_build(const std::string& platform) {
  const File folder = File::in_memory();
  run_aloud({"/usr/bin/env", "bash", support_file("source/cross/build.sh"), platform, tool_version()}, folder,
            {"", concat("the runtime for ", platform, " could not be built"), "see the messages above"});
  return folder.read(folder.size());
}

// A package has every platform's folder. A checkout has the sources instead.
fs::path folder_of(const std::string& platform) {
  const fs::path support = prefix() / "lib/tilewright";
  if (fs::exists(support / platform) || !fs::exists(support / "source")) return support / platform;
  static std::mutex mutex;
  static std::map<std::string, fs::path> built;
  const std::scoped_lock lock(mutex);
  if (!built.contains(platform)) built.emplace(platform, cross_build(platform));
  return built.at(platform);
}

}  // namespace

std::string support_file(std::string_view name) { return existing(prefix() / "lib/tilewright" / name); }

std::string native_support_file(std::string_view name) {
  return support_file(concat(this_machine("").architecture, "/", name));
}

std::string support_file(const CpuTarget& target, std::string_view name) {
  if (architecture_of(target) == this_machine("").architecture) return native_support_file(name);
  if (!is_arm(target)) throw InputError({Term::kTarget, "only an x86-64 machine can build for one"});
  return existing(folder_of("aarch64") / name);
}

std::string windows_support_file(std::string_view name) { return existing(folder_of("windows-x86_64") / name); }

}  // namespace tilewright
