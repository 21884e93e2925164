#include "link/late_weights.h"

#include <elf.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "link/model_object.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/files.h"

namespace tilewright {
namespace {

// An ELF file of our own making, with copies of its headers.
struct Elf {
  explicit Elf(const File& file) : mapped(map_file(file.proc_path())) {
    const std::byte* weights_start = find_model_sections(bytes()).value().weights.data();
    const auto found = std::ranges::find_if(sections, [&](const Elf64_Shdr& section) {
      return (section.sh_flags & SHF_ALLOC) != 0 && section.sh_type == SHT_PROGBITS &&
             &bytes()[section.sh_offset] == weights_start;
    });
    check(found != sections.end(), "a model's file has a section of weights");
    weights = &*found;
  }

  std::span<std::byte> bytes() const { return {mapped.data.get(), mapped.size}; }

  template <typename Header>
  std::vector<Header> table(std::size_t offset, std::size_t count) const {
    std::vector<Header> headers(count);
    std::ranges::copy(bytes().subspan(offset, count * sizeof(Header)),
                      std::as_writable_bytes(std::span(headers)).begin());
    return headers;
  }

  MappedFile mapped;
  Elf64_Ehdr header = table<Elf64_Ehdr>(0, 1).front();
  std::vector<Elf64_Shdr> sections = table<Elf64_Shdr>(header.e_shoff, header.e_shnum);
  std::vector<Elf64_Phdr> segments = table<Elf64_Phdr>(header.e_phoff, header.e_phnum);
  Elf64_Shdr* weights = nullptr;
};

template <typename Element>
void write_at(std::size_t offset, std::span<Element> elements, const File& file) {
  file.write_at(static_cast<std::int64_t>(offset), std::as_bytes(elements));
}

}  // namespace

File without_weights(const File& object) {
  Elf elf(object);
  File copy = File::in_memory();
  const std::size_t end = elf.weights->sh_offset + std::exchange(elf.weights->sh_size, 1);
  write_at(0, elf.bytes().first(elf.weights->sh_offset), copy);
  write_at(end, elf.bytes().subspan(end), copy);
  write_at(elf.header.e_shoff, std::span(elf.sections), copy);
  return copy;
}

// The table of sections moves to the new end, because a truncated library is told by that.
void add_weights(const File& object, const File& library) {
  const Elf source(object);
  Elf elf(library);
  const auto is_loaded = [](const Elf64_Phdr& segment) { return segment.p_type == PT_LOAD; };
  Elf64_Phdr& last = std::ranges::find_last_if(elf.segments, is_loaded).front();
  check(last.p_vaddr == elf.weights->sh_addr && last.p_memsz == 1, "the weights are a library's last segment");
  const auto start = static_cast<std::size_t>(round_up(library.size(), static_cast<std::int64_t>(last.p_align)));
  const std::size_t size = source.weights->sh_size;
  last.p_offset = elf.weights->sh_offset = start;
  last.p_filesz = last.p_memsz = elf.weights->sh_size = size;
  elf.header.e_shoff = start + size;

  for_each_piece(source.mapped, source.weights->sh_offset, size,
                 [&, at = start](std::span<const std::byte> piece) mutable {
                   write_at(std::exchange(at, at + piece.size()), piece, library);
                 });
  write_at(elf.header.e_shoff, std::span(elf.sections), library);
  write_at(elf.header.e_phoff, std::span(elf.segments), library);
  write_at(0, std::span(&elf.header, 1), library);
}

}  // namespace tilewright
