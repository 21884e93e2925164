// Writes an x86-64 object in Windows's format. LLVM's own writer would hold a copy of the weights in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/open_file.h"

namespace tilewright {

class CoffObject {
 public:
  enum class SectionId : std::uint16_t {};
  enum class SymbolId : std::uint32_t {};

  enum class Address : std::uint8_t {
    kPointer,  // 64 bits.
    kInImage,  // 32 bits, from the start of the DLL.
  };

  // A read-only section, whose name has at most eight characters. The bytes must last until `write`.
  SectionId add_section(std::string_view name, std::span<const std::byte> bytes, std::uint64_t alignment, bool is_code);

  SymbolId start_of(SectionId section) const;
  void define(std::string_view name, SectionId section, std::uint64_t offset);
  SymbolId refer_to(std::string_view name);

  // Has the linker write the address `addend` bytes after `symbol` at `offset` in the section.
  void relocate(SectionId section, std::uint64_t offset, Address kind, SymbolId symbol, std::uint64_t addend = 0);

  File write() const;

 private:
  struct Relocation {
    std::uint64_t offset;
    Address kind;
    SymbolId symbol;
    std::uint64_t addend;
  };
  struct Section {
    std::string name;
    std::span<const std::byte> bytes;
    std::uint32_t flags;
    SymbolId start;
    std::vector<Relocation> relocations;
  };
  struct Symbol {
    std::string name;
    SectionId section;  // Zero if another object defines it.
    std::uint64_t offset;
    bool is_global;
  };

  SymbolId add(Symbol symbol);
  void append_symbols(const File& file) const;

  std::vector<Section> sections_;
  std::vector<Symbol> symbols_;
};

}  // namespace tilewright
