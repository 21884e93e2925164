// linker -flavor gnu|link ARGUMENT...   is LLD, for ELF or for Windows.
// linker -export OBJECT OLD=NEW...      prints the object as a member of a static library: see export_only.h.
#include <lld/Common/Driver.h>
#include <lld/Common/ErrorHandler.h>
#include <llvm/Support/InitLLVM.h>

#include "link/linker/export_only.h"

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(mingw)

int main(int argc, char** argv) {
  const llvm::InitLLVM llvm(argc, argv);
  const std::vector<const char*> arguments(argv, argv + argc);
  if (argc > 2 && llvm::StringRef(arguments[1]) == "-export") {
    llvm::ExitOnError("error: ")(tilewright::export_only(arguments[2], llvm::ArrayRef(arguments).drop_front(3)));
    return 0;
  }
  const lld::Result result =
      lld::lldMain(arguments, llvm::outs(), llvm::errs(),
                   {{lld::Gnu, &lld::elf::link}, {lld::WinLink, &lld::coff::link}, {lld::MinGW, &lld::mingw::link}});
  lld::exitLld(result.retCode);
}
