#include "measure/worker/program/cpu_name.h"

#ifdef __x86_64__
#include <llvm/ADT/StringRef.h>
#include <llvm/TargetParser/Host.h>
#endif

namespace tilewright {

#ifdef __x86_64__
std::string x86_cpu_name() { return llvm::sys::getHostCPUName().str(); }
#else
std::string x86_cpu_name() { return ""; }
#endif

}  // namespace tilewright
