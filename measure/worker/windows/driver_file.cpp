#include "measure/worker/driver_file.h"

#include <windows.h>

#include "runtime/core/run_error.h"

namespace tilewright {

const tilewright_driver* load_driver(const std::string& path) {
  HMODULE library = ::LoadLibraryA(path.c_str());
  if (library == nullptr) refuse("cannot load '", path, "': Windows gives the error ", ::GetLastError());
  auto* function = reinterpret_cast<void*>(::GetProcAddress(library, "tilewright_get_driver"));
  if (function == nullptr) refuse("'", path, "' does not export tilewright_get_driver");
  return reinterpret_cast<decltype(&tilewright_get_driver)>(function)();
}

}  // namespace tilewright
