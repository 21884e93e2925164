#include "link/linker/export_only.h"

#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/Binary.h>

namespace tilewright {
namespace {

namespace objcopy = llvm::objcopy;

void add_name(objcopy::NameMatcher& matcher, llvm::StringRef name) {
  llvm::cantFail(matcher.addMatcher(
      objcopy::NameOrPattern::create(name, objcopy::MatchStyle::Literal, [](llvm::Error error) { return error; })));
}

}  // namespace

llvm::Error export_only(const char* object, llvm::ArrayRef<const char*> exports) {
  objcopy::ConfigManager config;
  config.Common.InputFilename = object;
  add_name(config.Common.ToRemove, ".note.tilewright");
  for (const llvm::StringRef names : exports) {
    const auto [old_name, new_name] = names.split('=');
    add_name(config.Common.SymbolsToKeepGlobal, old_name);
    config.Common.SymbolsToRename[old_name] = new_name;
  }
  auto input = llvm::object::createBinary(object);
  if (!input) return input.takeError();
  return objcopy::executeObjcopyOnBinary(config, *input->getBinary(), llvm::outs());
}

}  // namespace tilewright
