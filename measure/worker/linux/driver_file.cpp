#include "measure/worker/driver_file.h"

#include <dlfcn.h>

#include "runtime/core/run_error.h"

namespace tilewright {

const tilewright_driver* load_driver(const std::string& path) {
  // Without a slash, the loader would search the system's folders.
  void* library = ::dlopen((path.contains('/') ? path : "./" + path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse("cannot load ", ::dlerror());
  void* function = ::dlsym(library, "tilewright_get_driver");
  if (function == nullptr) refuse("'", path, "' does not export tilewright_get_driver");
  return reinterpret_cast<decltype(&tilewright_get_driver)>(function)();
}

}  // namespace tilewright
