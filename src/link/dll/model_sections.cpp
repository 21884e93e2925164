#include "link/dll/model_sections.h"

#include <llvm/Object/COFF.h>
#include <llvm/Object/ELFObjectFile.h>

#include <array>
#include <map>
#include <string_view>

#include "support/error.h"

namespace tilewright {
namespace {

namespace elf = llvm::ELF;
using llvm::cantFail;
using llvm::object::ELFSectionRef;
using llvm::object::SectionRef;
using llvm::object::SymbolRef;

// Stored DLLs have these names.
constexpr std::array<std::pair<std::string_view, std::span<const std::byte> ModelSections::*>, 4> kSectionNames{{
    {".twplan", &ModelSections::bytecode},
    {".twdata", &ModelSections::weights},
    {".twcode", &ModelSections::code},
    {".twentry", &ModelSections::entries},
}};

llvm::MemoryBufferRef as_buffer(std::span<const std::byte> bytes) {
  return {{reinterpret_cast<const char*>(bytes.data()), bytes.size()}, ""};
}

std::span<const std::byte> as_bytes(llvm::StringRef text) { return std::as_bytes(std::span<const char>(text)); }

std::string_view name_in_dll(std::span<const std::byte> section, const ModelSections& model) {
  for (const auto& [name, part] : kSectionNames) {
    if (section.data() == (model.*part).data() && section.size() == (model.*part).size()) return name;
  }
  return ".rdata";
}

}  // namespace

void copy_model(std::span<const std::byte> object, CoffObject& coff) {
  const auto source = cantFail(llvm::object::ELF64LEObjectFile::create(as_buffer(object)));
  const ModelSections model = find_model_sections(object).value();

  std::map<SectionRef, CoffObject::SectionId> copies;
  for (const ELFSectionRef section : source.sections()) {
    if (section.getType() != elf::SHT_PROGBITS || (section.getFlags() & elf::SHF_ALLOC) == 0) continue;
    const std::span<const std::byte> bytes = as_bytes(cantFail(section.getContents()));
    copies[section] =
        coff.add_section(name_in_dll(bytes, model), bytes, section.getAlignment().value(), section.isText());
  }

  const auto has_flag = [](const SymbolRef& symbol, unsigned flag) {
    return (cantFail(symbol.getFlags()) & flag) != 0;
  };
  const auto section_of = [&](const SymbolRef& symbol) { return copies.at(*cantFail(symbol.getSection())); };
  for (const SymbolRef& symbol : source.symbols()) {
    if (!has_flag(symbol, SymbolRef::SF_Undefined) && has_flag(symbol, SymbolRef::SF_Global)) {
      coff.define(cantFail(symbol.getName()), section_of(symbol), cantFail(symbol.getValue()));
    }
  }

  for (const SectionRef& table : source.sections()) {
    for (const llvm::object::ELFRelocationRef relocation : table.relocations()) {
      check(relocation.getType() == elf::R_X86_64_64, "a model's object holds no other address than pointers");
      const SymbolRef symbol = *relocation.getSymbol();
      const bool is_foreign = has_flag(symbol, SymbolRef::SF_Undefined);
      coff.relocate(copies.at(*cantFail(table.getRelocatedSection())), relocation.getOffset(),
                    CoffObject::Address::kPointer,
                    is_foreign ? coff.refer_to(cantFail(symbol.getName())) : coff.start_of(section_of(symbol)),
                    cantFail(symbol.getValue()) + cantFail(relocation.getAddend()));
    }
  }
}

std::optional<ModelSections> find_dll_sections(std::span<const std::byte> dll) {
  const auto image = llvm::expectedToOptional(llvm::object::COFFObjectFile::create(as_buffer(dll)));
  if (!image) return std::nullopt;
  ModelSections model;
  for (const SectionRef& section : (*image)->sections()) {
    const std::optional<llvm::StringRef> contents = llvm::expectedToOptional(section.getContents());
    if (!contents) return std::nullopt;
    for (const auto& [name, part] : kSectionNames) {
      if (llvm::expectedToOptional(section.getName()) == llvm::StringRef(name)) model.*part = as_bytes(*contents);
    }
  }
  return model.bytecode.empty() ? std::nullopt : std::optional(model);
}

}  // namespace tilewright
