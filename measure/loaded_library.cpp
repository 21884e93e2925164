#include "measure/loaded_library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <filesystem>
#include <utility>

#include "link/model_object.h"
#include "support/error.h"

namespace tilewright {
namespace {

// The loader takes a path that it has seen for the library that it loaded then, even if the file has been replaced
// since. So each file gets its own spelling of the path, with the bits of its inode as "./" and "/".
std::string unique_spelling(const File& file, const std::string& path) {
  struct stat status{};
  ::fstat(file.descriptor(), &status);
  std::string spelling = "/";
  for (ino_t bits = status.st_ino; bits != 0; bits /= 2) spelling += bits % 2 == 1 ? "./" : "/";
  return spelling + std::filesystem::absolute(path).string();
}

void* load(const File& file, const std::string& path) {
  if (void* handle = ::dlopen(unique_spelling(file, path).c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  const std::string_view cause = ::dlerror();
  if (struct statvfs mount{}; ::fstatvfs(file.descriptor(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    throw InputError({path, "cannot load the library: its file system is mounted noexec",
                      "copy it to a folder from which programs may run"});
  }
  throw InputError(
      {path, concat("cannot load the library", cause.substr(cause.rfind(':'))), "build it for this machine"});
}

}  // namespace

std::string read_prefix(const File& file, const std::string& path) {
  const std::string start = file.read(4096);
  const std::size_t marker = start.find(kPrefixMarker);
  Elf64_Ehdr header{};
  start.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (!start.starts_with(ELFMAG) || marker == std::string::npos) {
    throw InputError({path, "this is not a library that Tilewright built", say("make one with ", Term::kBuild)});
  }
  if (std::cmp_less(file.size(), header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize)) {
    throw InputError({path, "the library is truncated", "copy or build it again"});
  }
  return &start[marker + kPrefixMarker.size()];
}

LoadedLibrary::LoadedLibrary(const File& file, std::string path, int threads) : path_(std::move(path)) {
  const std::string prefix = read_prefix(file, path_);
  handle_.reset(load(file, path_));
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(::dlsym(handle_.get(), (prefix + name).c_str()));
    if (function == nullptr) throw InputError({path_, concat("the library lacks ", prefix, name), "build it again"});
  };
  decltype(twmodel_info)* get_info = nullptr;
  decltype(twmodel_create)* create = nullptr;
  find(get_info, "_info");
  find(create, "_create");
  find(profile_, "_profile");
  find(release_, "_release");
  find(last_error_, "_last_error");
  find(destroy_, "_destroy");
  run_on_ = reinterpret_cast<decltype(run_on_)>(::dlsym(handle_.get(), (prefix + "_run_on").c_str()));
  info_ = get_info();
  if (info_ == nullptr) throw std::bad_alloc();
  require(create(threads, &session_));
}

LoadedLibrary::~LoadedLibrary() { destroy_(session_); }

void LoadedLibrary::run(std::span<const tilewright_input> inputs, std::span<tilewright_output> outputs,
                        const tilewright_profile* profile) const {
  require(profile_(session_, inputs.data(), inputs.size(), outputs.data(), outputs.size(), profile));
}

void LoadedLibrary::run_on(std::span<const tilewright_input> inputs, std::span<tilewright_output> outputs,
                           const tilewright_host& host) const {
  if (run_on_ == nullptr) throw InputError({path_, "the library is too old to borrow threads", "build it again"});
  require(run_on_(session_, inputs.data(), inputs.size(), outputs.data(), outputs.size(), &host));
}

void LoadedLibrary::release(std::span<tilewright_output> outputs) const { release_(outputs.data(), outputs.size()); }

void LoadedLibrary::Unload::operator()(void* handle) const { ::dlclose(handle); }

void LoadedLibrary::require(tilewright_status status) const {
  if (status != TILEWRIGHT_OK) throw InputError({.cause = last_error_()});
}

}  // namespace tilewright
