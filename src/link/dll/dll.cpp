#include "link/dll/dll.h"

#include <llvm/Object/COFF.h>
#include <llvm/Object/COFFImportFile.h>
#include <llvm/Support/FileUtilities.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "link/c_api_names.h"
#include "link/dll/model_sections.h"
#include "link/programs.h"
#include "link/support_files.h"
#include "support/files.h"
#include "support/format.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

// An image's addresses have 31 bits, and the runtime and the loader need some of them.
constexpr std::int64_t kMostModelBytes = 1'900'000'000;

std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

void check_fits(const std::string& path, const MappedFile& object) {
  if (std::cmp_greater(object.size, kMostModelBytes)) {
    throw InputError({path,
                      concat("the model takes ", fixed(static_cast<double>(object.size) / 1e9, 2),
                             " GB, and a DLL can hold ", fixed(kMostModelBytes / 1e9, 1), " GB"),
                      "quantise its weights, or split it into several models"});
  }
}

// The table by which Windows finds the C API. The linker's own would name the DLL after its output, which has no name.
class ExportTable {
 public:
  ExportTable(const std::string& prefix, const std::string& dll_name, CoffObject& coff) {
    using Directory = llvm::object::export_directory_table_entry;
    std::array functions = kFunctions;
    std::ranges::sort(functions, std::less<std::string_view>());  // The loader searches by bisection.
    const std::size_t count = functions.size();
    const std::size_t addresses = sizeof(Directory);
    const std::size_t names = addresses + count * sizeof(std::uint32_t);
    const std::size_t ordinals = names + count * sizeof(std::uint32_t);

    Directory directory{};
    directory.OrdinalBase = 1;
    directory.AddressTableEntries = count;
    directory.NumberOfNamePointers = count;
    bytes_.assign(reinterpret_cast<const char*>(&directory), sizeof directory).resize(ordinals);
    for (std::size_t i = 0; i < count; ++i) bytes_ += {static_cast<char>(i), '\0'};

    // Each field that points into the table itself, and where to.
    std::vector<std::pair<std::size_t, std::size_t>> links{{offsetof(Directory, ExportAddressTableRVA), addresses},
                                                           {offsetof(Directory, NamePointerRVA), names},
                                                           {offsetof(Directory, OrdinalTableRVA), ordinals}};
    const auto add_name = [&](std::size_t field, const std::string& name) {
      links.emplace_back(field, bytes_.size());
      bytes_ += name + '\0';
    };
    add_name(offsetof(Directory, NameRVA), dll_name);
    for (std::size_t i = 0; i < count; ++i) add_name(names + i * sizeof(std::uint32_t), prefix + functions[i]);

    constexpr auto kInImage = CoffObject::Address::kInImage;
    const auto section = coff.add_section(".edata", std::as_bytes(std::span(bytes_)), sizeof(std::uint32_t), false);
    for (const auto& [field, target] : links) coff.relocate(section, field, kInImage, coff.start_of(section), target);
    for (std::size_t i = 0; i < count; ++i) {
      coff.relocate(section, addresses + i * sizeof(std::uint32_t), kInImage,
                    coff.refer_to(concat(kPlaceholder, functions[i])));
    }
  }

 private:
  std::string bytes_;
};

// A DLL starts with a program for DOS, which Windows skips. That is the only room near its start for the prefix.
File dos_stub(const std::string& prefix) {
  std::string text(kWindowsMagic);
  text.resize(sizeof(llvm::object::dos_header));
  File stub = File::in_memory();
  stub.append(concat(text, kPrefixMarker, prefix, '\0'));
  return stub;
}

}  // namespace

bool has_windows_extension(const std::string& path, std::string_view extension) {
  return llvm::StringRef(path).ends_with_insensitive(extension);
}

std::string import_library_beside(const std::string& path) {
  return has_windows_extension(path, ".dll") ? std::filesystem::path(path).replace_extension(".lib") : "";
}

void check_windows_target(const CpuTarget& target) {
  if (!is_arm(target)) return;
  throw InputError({Term::kTarget, concat(target.cpu, " is an Arm CPU, and code for Windows is built only for x86-64"),
                    "name an x86-64 CPU"});
}

void link_dll(const CompiledModel& model, const std::string& path, const File& output) {
  check_windows_target(model.target);
  const MappedFile elf = map_file(model.object.proc_path());
  check_fits(path, elf);
  CoffObject coff;
  copy_model({elf.data.get(), elf.size}, coff);
  const ExportTable exports(model.name, file_name(path), coff);
  const File object = coff.write();
  const File stub = dos_stub(model.name);

  std::vector<std::string> command{native_support_file("linker"),
                                   "-flavor",
                                   "link",
                                   "-lldmingw",
                                   "-dll",
                                   "-out:-",
                                   "-threads:1",
                                   "-entry:DllMainCRTStartup",
                                   "-exclude-all-symbols",
                                   "-noimplib",
                                   "-timestamp:0",
                                   "-auto-import:no",
                                   "-runtime-pseudo-reloc:no",
                                   "-opt:ref",
                                   "-stub:" + stub.proc_path(),
                                   object.proc_path()};
  for (const char* part :
       {"dllcrt2.o", "runtime.a", "driver.a", "emulator.a", "libstdc++.a", "libmingw32.a", "libgcc.a", "libgcc_eh.a",
        "libmingwex.a", "libucrt.a", "libkernel32.a", "libsynchronization.a"}) {
    command.push_back(windows_support_file(part));
  }
  run_program(command, {&object, &stub}, output);
}

void write_import_library(const CompiledModel& model, const std::string& path, const File& output) {
  std::vector<llvm::object::COFFShortExport> exports;
  for (const char* function : kFunctions) exports.emplace_back().Name = model.name + function;
  // LLVM writes one only to a path.
  llvm::SmallString<0> scratch;
  llvm::sys::fs::createUniquePath("tilewright-%%%%%%%%%%%%.lib", scratch, /*MakeAbsolute=*/true);
  const llvm::FileRemover remover(scratch);
  if (llvm::Error error = llvm::object::writeImportLibrary(file_name(path), scratch, exports,
                                                           llvm::COFF::IMAGE_FILE_MACHINE_AMD64, /*MinGW=*/false)) {
    throw InputError({std::string(scratch), "cannot write the import library: " + llvm::toString(std::move(error))});
  }
  output.append(map_file(std::string(scratch)).text());
}

}  // namespace tilewright
