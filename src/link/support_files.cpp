#include "link/support_files.h"

#include <unistd.h>

#include <filesystem>

#include "link/programs.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

fs::path tool_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::string existing(const fs::path& path) {
  if (::access(path.c_str(), R_OK) != 0) throw InputError({path, "this file is missing", "reinstall Tilewright"});
  return path;
}

fs::path build_for_arm() {
  const File folder = File::in_memory();
  run_aloud({"/usr/bin/env", "bash", support_file("source/cross/build.sh"), TILEWRIGHT_VERSION,
             fs::path(llvm_program("ld.lld")).parent_path()},
            folder, {"--target", "the runtime for Arm could not be built", "see the messages above"});
  return folder.read(folder.size());
}

}  // namespace

std::string support_file(std::string_view name) { return existing(tool_folder() / "../lib/tilewright" / name); }

std::string support_file(const CpuTarget& target, std::string_view name) {
  if (architecture_of(target) == this_machine("").architecture)
    return support_file(concat(architecture_of(target), "/", name));
  if (!is_arm(target)) throw InputError({"--target", "only an x86-64 machine can build for one"});
  static const fs::path kFolder = build_for_arm();
  return existing(kFolder / name);
}

// A package has LLVM's programs beside the tool. Otherwise they are where the tool was built with them.
std::string llvm_program(std::string_view name) {
  const fs::path beside = tool_folder() / name;
  return ::access(beside.c_str(), X_OK) == 0 ? beside : fs::path(TILEWRIGHT_LLVM_PROGRAMS) / name;
}

}  // namespace tilewright
