// A built library in this process, with one session of its C API. What it refuses becomes an InputError.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/core/c_api.h"
#include "support/open_file.h"

namespace tilewright {

// The prefix of a library's symbols. Throws InputError for any other file, before anything in it gets to run.
std::string read_prefix(const File& file, const std::string& path);

class LoadedLibrary {
 public:
  // `path` leads to `file`. `threads` is as for the C API.
  LoadedLibrary(const File& file, std::string path, int threads);
  LoadedLibrary(const LoadedLibrary&) = delete;
  LoadedLibrary& operator=(const LoadedLibrary&) = delete;
  ~LoadedLibrary();

  const tilewright_model_info& info() const { return *info_; }

  // `profile` may be null.
  void run(std::span<const tilewright_input> inputs, std::span<tilewright_output> outputs,
           const tilewright_profile* profile) const;
  void run_on(std::span<const tilewright_input> inputs, std::span<tilewright_output> outputs,
              const tilewright_host& host) const;
  void release(std::span<tilewright_output> outputs) const;

 private:
  struct Unload {
    void operator()(void* handle) const;
  };

  void require(tilewright_status status) const;

  std::string path_;
  std::unique_ptr<void, Unload> handle_;
  decltype(twmodel_profile)* profile_ = nullptr;
  decltype(twmodel_run_on)* run_on_ = nullptr;  // Older libraries lack it.
  decltype(twmodel_release)* release_ = nullptr;
  decltype(twmodel_last_error)* last_error_ = nullptr;
  decltype(twmodel_destroy)* destroy_ = nullptr;
  const tilewright_model_info* info_ = nullptr;
  twmodel_session* session_ = nullptr;
};

}  // namespace tilewright
