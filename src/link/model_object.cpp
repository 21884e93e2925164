#include "link/model_object.h"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/MC/MCAsmBackend.h>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCELFStreamer.h>
#include <llvm/MC/MCExpr.h>
#include <llvm/MC/MCObjectWriter.h>
#include <llvm/MC/MCSectionELF.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Object/ObjectFile.h>

#include <algorithm>
#include <string>
#include <vector>

#include "codegen/target_machine.h"
#include "runtime/os/memory.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace elf = llvm::ELF;

// Where an object's first section lies if it is aligned to a page.
constexpr std::int64_t kWeightsStart = kPageBytes;

// Stored libraries have these names.
constexpr std::string_view kCodeSection = ".tilewright.code";
constexpr std::string_view kBytecodeSection = ".tilewright.plan";
constexpr std::string_view kEntriesSection = ".tilewright.entries";
constexpr std::string_view kArmWeightsSection = ".tilewright.weights";
// The linker puts x86's large sections after all else, out of the way of 32-bit references.
constexpr std::string_view kX86WeightsSection = ".lrodata";

llvm::StringRef as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The mangled name of `void tilewright::routines::NAME(const RoutineCall&)`.
std::string routine_symbol(std::string_view name) {
  return concat("_ZN10tilewright8routines", name.size(), name, "ERKNS_11RoutineCallE");
}

// LLVM holds a section's contents in memory, but not a run of zeros. So it is given zeros in place of the weights,
// which are in the file already, and this stream collects all of the object but those.
class StreamAroundWeights : public llvm::raw_pwrite_stream {
 public:
  explicit StreamAroundWeights(std::uint64_t weight_bytes) : weights_end_(kWeightsStart + weight_bytes) {}

  void write_to(const File& file) {
    flush();
    file.write_at(0, std::as_bytes(std::span(before_)));
    file.write_at(static_cast<std::int64_t>(weights_end_), std::as_bytes(std::span(after_)));
  }

 private:
  void write_impl(const char* data, std::size_t size) override {
    const llvm::StringRef bytes(data, size);
    before_ += bytes.take_front(kWeightsStart - before_.size());
    after_ += bytes.substr(weights_end_ - std::min(position_, weights_end_));
    position_ += size;
  }
  // LLVM goes back only to complete the ELF header.
  void pwrite_impl(const char* data, std::size_t size, std::uint64_t offset) override {
    flush();
    before_.replace(offset, size, data, size);
  }
  std::uint64_t current_pos() const override { return position_; }

  std::uint64_t weights_end_;
  std::uint64_t position_ = 0;
  std::string before_;
  std::string after_;
};

// Emits an object's sections through LLVM's MC layer. The weights have to come first.
class SectionEmitter {
 public:
  SectionEmitter(const llvm::TargetMachine& machine, llvm::raw_pwrite_stream& stream)
      : context_(machine.getTargetTriple(), machine.getMCAsmInfo(), machine.getMCRegisterInfo(),
                 machine.getMCSubtargetInfo()) {
    std::unique_ptr<llvm::MCAsmBackend> backend(
        machine.getTarget().createMCAsmBackend(*machine.getMCSubtargetInfo(), *machine.getMCRegisterInfo(), {}));
    auto writer = backend->createObjectWriter(stream);
    // Arm's own streamer would mark the kernels' bytes as data, and debuggers would then not disassemble them.
    out_ = std::make_unique<llvm::MCELFStreamer>(context_, std::move(backend), std::move(writer), nullptr);
    out_->emitFileDirective("model");
  }

  void weights(std::int64_t bytes, bool for_arm) {
    start(for_arm ? kArmWeightsSection : kX86WeightsSection, for_arm ? 0U : elf::SHF_X86_64_LARGE, kPageBytes);
    llvm::MCSymbol* symbol = declare("weights", llvm::MCSA_ELF_TypeObject, bytes);
    out_->emitLabel(symbol);
    out_->emitZeros(bytes);
    pointer_table("tilewright_weights", {address(symbol)});
  }

  void kernels(std::span<const KernelCode> code, std::int64_t alignment) {
    std::vector<const llvm::MCExpr*> phases;
    std::vector<std::uint64_t> offsets;
    start(kCodeSection, elf::SHF_EXECINSTR, kPageBytes);
    llvm::MCSymbol* first = context_.createTempSymbol();
    out_->emitLabel(first);
    std::map<llvm::StringRef, std::int64_t> places;
    for (std::int64_t end = 0; const KernelCode& kernel : code) {
      const auto& [bytes, entries, features] = kernel.image;
      const auto [place, is_new] = places.try_emplace(as_text(bytes), round_up(end, alignment));
      const std::int64_t begin = place->second;
      if (is_new) {
        out_->emitZeros(begin - end);
        out_->emitBytes(as_text(bytes));
        end = begin + std::ssize(bytes);
      }
      for (std::size_t phase = 0; phase < entries.size(); ++phase) {
        const bool is_followed = phase + 1 < entries.size() && entries[phase + 1] > entries[phase];
        const std::uint64_t size = (is_followed ? entries[phase + 1] : bytes.size()) - entries[phase];
        offsets.push_back(begin + entries[phase]);
        phases.push_back(llvm::MCBinaryExpr::createAdd(address(first), number(offsets.back()), context_));
        if (!is_new) continue;
        out_->emitAssignment(declare(concat(kernel.symbol, ".", phase), llvm::MCSA_ELF_TypeFunction, size),
                             phases.back());
      }
    }
    pointer_table("tilewright_phases", phases);
    start(kEntriesSection, elf::SHF_GNU_RETAIN, sizeof(std::uint64_t));
    out_->emitBytes(as_text(std::as_bytes(std::span(offsets))));
  }

  void bytecode(const ModelContents& contents) {
    start(kBytecodeSection, 0, 1);
    export_label("tilewright_bytecode");
    out_->emitBytes(contents.bytecode);
    // These references are all that links a routine into the library.
    std::vector<const llvm::MCExpr*> routines;
    for (const std::string& name : contents.routines) {
      routines.push_back(address(context_.getOrCreateSymbol(routine_symbol(name))));
    }
    pointer_table("tilewright_routines", routines);
  }

  // An ELF note: the sizes of its name and its text, its type, and then those two.
  void prefix_note(const std::string& prefix) {
    start(".note.tilewright", 0, 4, elf::SHT_NOTE);
    for (const std::size_t word : {sizeof "Tilewright", prefix.size() + 1, 1UZ}) out_->emitInt32(word);
    out_->emitBytes(concat(kPrefixMarker, prefix, '\0'));
    out_->emitValueToAlignment(llvm::Align(4));
  }

  void finish() {
    out_->switchSection(context_.getELFSection(".note.GNU-stack", elf::SHT_PROGBITS, 0));
    out_->finish();
    check(!context_.hadError(), "LLVM can write the model's object");
  }

 private:
  void start(std::string_view section, unsigned flags, std::int64_t alignment, unsigned type = elf::SHT_PROGBITS) {
    out_->switchSection(context_.getELFSection(section, type, elf::SHF_ALLOC | flags));
    out_->emitValueToAlignment(llvm::Align(alignment));
  }

  const llvm::MCExpr* number(std::uint64_t value) {
    return llvm::MCConstantExpr::create(static_cast<std::int64_t>(value), context_);
  }
  const llvm::MCExpr* address(const llvm::MCSymbol* symbol) { return llvm::MCSymbolRefExpr::create(symbol, context_); }

  // A local symbol, for profilers and debuggers.
  llvm::MCSymbol* declare(const std::string& name, llvm::MCSymbolAttr type, std::uint64_t size) {
    llvm::MCSymbol* symbol = context_.getOrCreateSymbol(name);
    out_->emitSymbolAttribute(symbol, type);
    out_->emitELFSize(symbol, number(size));
    return symbol;
  }

  // A symbol that the runtime's objects can see, but not other libraries.
  void export_label(const std::string& name) {
    llvm::MCSymbol* symbol = declare(name, llvm::MCSA_ELF_TypeObject, 0);
    for (const auto attribute : {llvm::MCSA_Global, llvm::MCSA_Hidden}) out_->emitSymbolAttribute(symbol, attribute);
    out_->emitLabel(symbol);
  }

  void pointer_table(const std::string& name, const std::vector<const llvm::MCExpr*>& pointers) {
    start(".data.rel.ro", elf::SHF_WRITE, sizeof(void*));
    export_label(name);
    for (const llvm::MCExpr* pointer : pointers) out_->emitValue(pointer, sizeof(void*));
  }

  llvm::MCContext context_;
  std::unique_ptr<llvm::MCStreamer> out_;
};

}  // namespace

bytecode::ByteRange ModelObjectWriter::add_weights(std::span<const std::byte> bytes) {
  // A kernel may read a cache line of an empty buffer.
  const std::int64_t padded = std::max(round_up(std::ssize(bytes), kCacheLineBytes), kCacheLineBytes);
  const auto [entry, is_new] = offsets_.try_emplace({hash_bytes(bytes, 1), hash_bytes(bytes, 2)}, weight_bytes_);
  if (is_new) {
    file_.write_at(kWeightsStart + weight_bytes_, bytes);
    weight_bytes_ += padded;
  }
  return {entry->second, entry->second + padded};
}

File ModelObjectWriter::finish(const ModelContents& contents, const CpuTarget& target) && {
  const auto machine = target_machine(target, {});
  StreamAroundWeights stream(weight_bytes_);
  stream.SetBufferSize(1 << 14);
  SectionEmitter emit(*machine, stream);
  emit.weights(weight_bytes_, is_arm(target));
  emit.kernels(contents.code, contents.code_alignment);
  emit.bytecode(contents);
  emit.prefix_note(contents.name);
  emit.finish();
  stream.write_to(file_);

  const MappedFile object = map_file(file_.proc_path());
  const auto sections = find_model_sections({object.data.get(), object.size});
  check(sections && sections->weights.data() == object.data.get() + kWeightsStart, "LLVM leaves the weights in place");
  return std::move(file_);
}

std::optional<ModelSections> find_model_sections(std::span<const std::byte> library) {
  const auto object = llvm::expectedToOptional(llvm::object::ObjectFile::createELFObjectFile({as_text(library), ""}));
  if (!object) return std::nullopt;
  ModelSections sections;
  for (const llvm::object::SectionRef& section : (*object)->sections()) {
    const std::string_view name = llvm::expectedToOptional(section.getName()).value_or("");
    const auto bytes =
        std::as_bytes(std::span<const char>(llvm::expectedToOptional(section.getContents()).value_or("")));
    if (name == kBytecodeSection) sections.bytecode = bytes;
    if (name == kX86WeightsSection || name == kArmWeightsSection) sections.weights = bytes;
    if (name == kCodeSection) sections.code = bytes;
    if (name == kEntriesSection) sections.entries = bytes;
  }
  return sections.bytecode.empty() ? std::nullopt : std::optional(sections);
}

}  // namespace tilewright
