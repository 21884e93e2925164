#include "link/model_object.h"

#include <elf.h>

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/os/memory.h"
#include "support/arithmetic.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::int64_t kPageBytes = 4096;
constexpr std::int64_t kWeightsStart = kPageBytes;
constexpr Elf64_Xword kLargeSection = 0x10000000;  // SHF_X86_64_LARGE

constexpr std::string_view kCodeSection = ".tilewright.code";
constexpr std::string_view kPlanSection = ".tilewright.plan";
constexpr std::string_view kEntriesSection = ".tilewright.entries";

// On x86 the linker puts a large section after all else, out of the way of 32-bit references.
std::string_view weights_section(bool is_x86) { return is_x86 ? ".lrodata" : ".tilewright.weights"; }

// In the order in which they are written.
enum Section : std::uint8_t {
  kWeights = 1,
  kCode,
  kPlan,
  kPointers,
  kRelocations,
  kEntries,
  kNote,
  kStack,
  kSymbols,
  kNames
};

template <typename Items>
std::span<const std::byte> bytes_in(const Items& items) {
  return std::as_bytes(std::span(items));
}

template <typename Record>
std::span<const std::byte> bytes_of_record(const Record& record) {
  return std::as_bytes(std::span(&record, 1));
}

std::string prefix_note(const std::string& prefix) {
  const Elf64_Nhdr header{sizeof "Tilewright", static_cast<Elf64_Word>(prefix.size() + 1), 1};
  std::string note(reinterpret_cast<const char*>(&header), sizeof header);
  note += concat(kPrefixMarker, prefix);
  note.resize(round_up(std::ssize(note) + 1, 4));
  return note;
}

class ElfWriter {
 public:
  ElfWriter(const File& file, bool is_x86) : file_(file), is_x86_(is_x86) { add_symbol("model", STT_FILE, SHN_ABS); }

  // Local symbols have to come first.
  std::size_t add_symbol(std::string_view name, int type, Elf64_Section section, std::uint64_t offset = 0,
                         std::uint64_t size = 0, int binding = STB_LOCAL) {
    symbols_.push_back({add_name(name), static_cast<unsigned char>(ELF64_ST_INFO(binding, type)),
                        static_cast<unsigned char>(binding == STB_LOCAL ? STV_DEFAULT : STV_HIDDEN), section, offset,
                        size});
    if (binding == STB_LOCAL) local_count_ = static_cast<Elf64_Word>(symbols_.size());
    return symbols_.size() - 1;
  }

  // To the table in kPointers.
  void add_pointer(std::size_t symbol, std::int64_t addend = 0) {
    const Elf64_Xword kind = is_x86_ ? R_X86_64_64 : R_AARCH64_ABS64;
    relocations_.push_back({relocations_.size() * sizeof(Elf64_Addr), ELF64_R_INFO(symbol, kind), addend});
  }

  // For contents that are in the file already.
  void declare_section(std::string_view name, Elf64_Shdr header) {
    header.sh_name = add_name(name);
    sections_.push_back(header);
    end_ = static_cast<std::int64_t>(header.sh_offset + header.sh_size);
  }

  void add_section(std::string_view name, Elf64_Shdr header, std::span<const std::byte> contents) {
    header.sh_offset = round_up(end_, kCacheLineBytes);
    header.sh_size = contents.size();
    file_.write_at(static_cast<std::int64_t>(header.sh_offset), contents);
    declare_section(name, header);
  }

  void add_pointer_sections() {
    add_section(".data.rel.ro", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_WRITE, .sh_addralign = 8},
                bytes_in(std::vector<Elf64_Addr>(relocations_.size())));
    add_section(".rela.data.rel.ro",
                {.sh_type = SHT_RELA,
                 .sh_link = kSymbols,
                 .sh_info = kPointers,
                 .sh_addralign = 8,
                 .sh_entsize = sizeof(Elf64_Rela)},
                bytes_in(relocations_));
  }

  void finish() {
    add_section(".symtab",
                {.sh_type = SHT_SYMTAB,
                 .sh_link = kNames,
                 .sh_info = local_count_,
                 .sh_addralign = 8,
                 .sh_entsize = sizeof(Elf64_Sym)},
                bytes_in(symbols_));
    // The table holds its own name.
    add_section(".strtab", {.sh_type = SHT_STRTAB}, bytes_in(concat(names_, ".strtab", '\0')));
    const std::int64_t table = round_up(end_, 8);
    file_.write_at(table, bytes_in(sections_));
    const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                            .e_type = ET_REL,
                            .e_machine = static_cast<Elf64_Half>(is_x86_ ? EM_X86_64 : EM_AARCH64),
                            .e_version = EV_CURRENT,
                            .e_shoff = static_cast<Elf64_Off>(table),
                            .e_ehsize = sizeof(Elf64_Ehdr),
                            .e_shentsize = sizeof(Elf64_Shdr),
                            .e_shnum = static_cast<Elf64_Half>(sections_.size()),
                            .e_shstrndx = kNames};
    file_.write_at(0, bytes_of_record(header));
  }

 private:
  Elf64_Word add_name(std::string_view name) {
    const auto offset = static_cast<Elf64_Word>(names_.size());
    names_.append(name).push_back('\0');
    return offset;
  }

  const File& file_;
  bool is_x86_;
  std::int64_t end_ = 0;
  std::string names_{'\0'};
  std::vector<Elf64_Shdr> sections_{1};
  std::vector<Elf64_Sym> symbols_{1};
  Elf64_Word local_count_ = 0;
  std::vector<Elf64_Rela> relocations_;
};

// Each image keeps the page alignment that it was timed with.
std::vector<std::byte> lay_out_code(std::span<const KernelCode> code, ElfWriter& elf,
                                    std::vector<std::uint64_t>& offsets) {
  std::vector<std::byte> text;
  for (const KernelCode& kernel : code) {
    const auto& [bytes, entries, features] = kernel.image;
    const std::size_t start = round_up(std::ssize(text), kPageBytes);
    text.resize(start);
    text.append_range(bytes);
    for (std::size_t phase = 0; phase < entries.size(); ++phase) {
      const bool is_followed = phase + 1 < entries.size() && entries[phase + 1] > entries[phase];
      const std::size_t size = (is_followed ? entries[phase + 1] : bytes.size()) - entries[phase];
      offsets.push_back(start + entries[phase]);
      elf.add_pointer(elf.add_symbol(concat(kernel.symbol, ".", phase), STT_FUNC, kCode, offsets.back(), size));
    }
  }
  return text;
}

}  // namespace

std::int64_t ModelObjectWriter::add_weights(std::span<const std::byte> bytes, bool is_cold) {
  const auto [entry, is_new] = offsets_.try_emplace({hash_bytes(bytes, 1), hash_bytes(bytes, 2)}, weight_bytes_);
  if (is_new) {
    file_.write_at(kWeightsStart + weight_bytes_, bytes);
    // A kernel may read a cache line of an empty buffer.
    weight_bytes_ += std::max(round_up(std::ssize(bytes), kCacheLineBytes), kCacheLineBytes);
  }
  if (!is_cold) hot_bytes_ = weight_bytes_;
  return entry->second;
}

File ModelObjectWriter::finish(const plan::Plan& plan, std::span<const KernelCode> code, const CpuTarget& target) && {
  const bool is_x86 = target.triple.starts_with("x86_64");
  ElfWriter elf(file_, is_x86);
  const std::size_t weights = elf.add_symbol("weights", STT_OBJECT, kWeights, 0, weight_bytes_);
  elf.add_pointer(weights);
  elf.add_pointer(weights, hot_bytes_);
  std::vector<std::uint64_t> offsets;
  const std::vector<std::byte> text = lay_out_code(code, elf, offsets);
  elf.add_symbol("tilewright_weights", STT_OBJECT, kPointers, 0, 0, STB_GLOBAL);
  elf.add_symbol("tilewright_phases", STT_OBJECT, kPointers, 2 * sizeof(Elf64_Addr), 0, STB_GLOBAL);
  elf.add_symbol("tilewright_plan", STT_OBJECT, kPlan, 0, 0, STB_GLOBAL);

  elf.declare_section(weights_section(is_x86), {.sh_type = SHT_PROGBITS,
                                                .sh_flags = SHF_ALLOC | (is_x86 ? kLargeSection : 0),
                                                .sh_offset = kWeightsStart,
                                                .sh_size = static_cast<Elf64_Xword>(weight_bytes_),
                                                .sh_addralign = kPageBytes});
  elf.add_section(kCodeSection,
                  {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR, .sh_addralign = kPageBytes}, text);
  elf.add_section(kPlanSection, {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC}, bytes_in(plan::encode(plan)));
  elf.add_pointer_sections();
  elf.add_section(kEntriesSection, {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_GNU_RETAIN, .sh_addralign = 8},
                  bytes_in(offsets));
  elf.add_section(".note.tilewright", {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4},
                  bytes_in(prefix_note(plan.about.name)));
  elf.add_section(".note.GNU-stack", {.sh_type = SHT_PROGBITS}, {});
  elf.finish();
  return std::move(file_);
}

std::optional<ModelSections> find_model_sections(std::span<const std::byte> library) {
  const auto part = [&](std::uint64_t offset, std::uint64_t size) {
    return offset <= library.size() && size <= library.size() - offset ? library.subspan(offset, size)
                                                                       : std::span<const std::byte>();
  };
  const auto read_into = [&](auto& record, std::uint64_t offset) {
    std::ranges::copy(part(offset, sizeof record), reinterpret_cast<std::byte*>(&record));
  };
  Elf64_Ehdr header{};
  read_into(header, 0);
  const auto section = [&](std::size_t number) {
    Elf64_Shdr found{};
    read_into(found, header.e_shoff + number * sizeof found);
    return found;
  };
  const auto contents_of = [&](std::string_view name) {
    const std::string wanted = concat(name, '\0');
    for (std::size_t number = 0; number < header.e_shnum; ++number) {
      const Elf64_Shdr own = section(number);
      if (std::ranges::equal(part(section(header.e_shstrndx).sh_offset + own.sh_name, wanted.size()), bytes_in(wanted)))
        return part(own.sh_offset, own.sh_size);
    }
    return std::span<const std::byte>();
  };
  const ModelSections sections{contents_of(kPlanSection), contents_of(weights_section(header.e_machine == EM_X86_64)),
                               contents_of(kCodeSection), contents_of(kEntriesSection)};
  return sections.plan.empty() ? std::nullopt : std::optional(sections);
}

}  // namespace tilewright
