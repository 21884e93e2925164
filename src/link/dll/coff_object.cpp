#include "link/dll/coff_object.h"

#include <llvm/Object/COFF.h>

#include <bit>
#include <utility>

#include "support/error.h"

namespace tilewright {
namespace {

namespace coff = llvm::COFF;
using llvm::object::coff_file_header;
using llvm::object::coff_relocation;
using llvm::object::coff_section;
using llvm::object::coff_symbol16;

template <typename Record>
std::span<const std::byte> bytes_of_record(const Record& record) {
  return std::as_bytes(std::span(&record, 1));
}

// Returns where the records start.
template <typename Records>
std::uint32_t append(const File& file, const Records& records) {
  const std::int64_t start = file.size();
  file.write_at(start, std::as_bytes(std::span(records)));
  return start;
}

}  // namespace

CoffObject::SectionId CoffObject::add_section(std::string_view name, std::span<const std::byte> bytes,
                                              std::uint64_t alignment, bool is_code) {
  check(name.size() <= coff::NameSize, "a DLL's section has a short name");
  const std::uint32_t flags =
      coff::IMAGE_SCN_MEM_READ | coff::IMAGE_SCN_ALIGN_1BYTES * std::bit_width(alignment) |
      (is_code ? coff::IMAGE_SCN_CNT_CODE | coff::IMAGE_SCN_MEM_EXECUTE : coff::IMAGE_SCN_CNT_INITIALIZED_DATA);
  const auto section = static_cast<SectionId>(sections_.size() + 1);
  sections_.push_back({std::string(name), bytes, flags, add({std::string(name), section, 0, false})});
  return section;
}

CoffObject::SymbolId CoffObject::start_of(SectionId section) const {
  return sections_.at(std::to_underlying(section) - 1).start;
}

void CoffObject::define(std::string_view name, SectionId section, std::uint64_t offset) {
  add({std::string(name), section, offset, true});
}

CoffObject::SymbolId CoffObject::refer_to(std::string_view name) { return add({std::string(name), {}, 0, true}); }

CoffObject::SymbolId CoffObject::add(Symbol symbol) {
  symbols_.push_back(std::move(symbol));
  return static_cast<SymbolId>(symbols_.size() - 1);
}

void CoffObject::relocate(SectionId section, std::uint64_t offset, Address kind, SymbolId symbol,
                          std::uint64_t addend) {
  sections_.at(std::to_underlying(section) - 1).relocations.push_back({offset, kind, symbol, addend});
}

File CoffObject::write() const {
  File file = File::temporary();
  std::vector<coff_section> headers(sections_.size());
  file.write_at(sizeof(coff_file_header), std::as_bytes(std::span(headers)));
  for (std::size_t i = 0; i < sections_.size(); ++i) {
    const Section& section = sections_[i];
    coff_section& header = headers[i];
    section.name.copy(header.Name, coff::NameSize);
    header.Characteristics = section.flags;
    header.SizeOfRawData = section.bytes.size();
    header.PointerToRawData = append(file, section.bytes);
    if (section.relocations.empty()) continue;

    // The header's own count has only 16 bits, so this is the form in which the first record holds it.
    header.Characteristics |= coff::IMAGE_SCN_LNK_NRELOC_OVFL;
    header.NumberOfRelocations = UINT16_MAX;
    std::vector<coff_relocation> records(1);
    records.front().VirtualAddress = section.relocations.size() + 1;
    for (const auto& [offset, kind, symbol, addend] : section.relocations) {
      const bool is_pointer = kind == Address::kPointer;
      file.write_at(header.PointerToRawData + offset, bytes_of_record(addend).first(is_pointer ? 8 : 4));
      coff_relocation& record = records.emplace_back();
      record.VirtualAddress = offset;
      record.SymbolTableIndex = std::to_underlying(symbol);
      record.Type = is_pointer ? coff::IMAGE_REL_AMD64_ADDR64 : coff::IMAGE_REL_AMD64_ADDR32NB;
    }
    header.PointerToRelocations = append(file, records);
  }

  coff_file_header header{};
  header.Machine = coff::IMAGE_FILE_MACHINE_AMD64;
  header.NumberOfSections = sections_.size();
  header.NumberOfSymbols = symbols_.size();
  header.PointerToSymbolTable = file.size();
  append_symbols(file);
  file.write_at(0, bytes_of_record(header));
  file.write_at(sizeof header, std::as_bytes(std::span(headers)));
  return file;
}

// The names follow the records, after the size of their table.
void CoffObject::append_symbols(const File& file) const {
  std::vector<coff_symbol16> records;
  std::string names;
  for (const auto& [name, section, offset, is_global] : symbols_) {
    coff_symbol16& record = records.emplace_back();
    record.Name.Offset.Offset = sizeof(std::uint32_t) + names.size();
    record.Value = offset;
    record.SectionNumber = std::to_underlying(section);
    record.StorageClass = is_global ? coff::IMAGE_SYM_CLASS_EXTERNAL : coff::IMAGE_SYM_CLASS_STATIC;
    names += name + '\0';
  }
  append(file, records);
  append(file, bytes_of_record<std::uint32_t>(sizeof(std::uint32_t) + names.size()));
  append(file, names);
}

}  // namespace tilewright
