#include "compiler/cache/tool_identity.h"

#include <link.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "link/support_files.h"
#include "support/error.h"
#include "support/hash.h"

// The linker defines this in each program and shared library.
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace tilewright {
namespace {

// The notes hold the linker's hash of this code, its build ID. They are read from memory, since an upgrade may have
// replaced the file.
std::uint64_t hash_own_notes() {
  const auto* start = reinterpret_cast<const char*>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(start + __ehdr_start.e_phoff), __ehdr_start.e_phnum);
  const auto base = std::ranges::find(segments, PT_LOAD, &ElfW(Phdr)::p_type)->p_vaddr;
  std::string notes;
  for (const auto& segment : segments) {
    if (segment.p_type == PT_NOTE) notes.append(start + (segment.p_vaddr - base), segment.p_filesz);
  }
  constexpr char kBuildIdNote[] = {NT_GNU_BUILD_ID, 0, 0, 0, 'G', 'N', 'U'};
  check(notes.contains(std::string_view(kBuildIdNote, sizeof kBuildIdNote)), "the compiler is linked with a build ID");
  return hash_text(notes);
}

}  // namespace

std::uint64_t tool_identity() {
  std::uint64_t hash = hash_own_notes();
  // The runtime, which goes into every library.
  const std::set<std::filesystem::path> files(std::filesystem::directory_iterator(native_support_file("")), {});
  for (const std::filesystem::path& file : files) {
    if (std::filesystem::is_regular_file(file)) hash = hash_file(file, hash);
  }
  return hash;
}

}  // namespace tilewright
