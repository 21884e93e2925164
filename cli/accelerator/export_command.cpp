#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "accelerator/emulator/files/program.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "compiler/accelerator/backend.h"
#include "compiler/accelerator/region_cycles.h"
#include "compiler/compilation.h"
#include "runtime/os/parallel.h"
#include "schedules/accelerator/library_tiles.h"
#include "support/files.h"
#include "target/accelerator/accelerator.h"

namespace tilewright {
namespace {

using Paths = std::vector<std::string>;

struct ExportCommand {
  SharedOptions shared;
  std::string output;
  std::string format = "program";
  std::string name = "model";

  // Of the files' names. A region's has its number between the two.
  std::string stem() const { return name + (format == "tiles" ? "_tiles" : "_region"); }
  std::string extension() const { return format == "tiles" ? ".csv" : format == "c" ? ".c" : ".twp"; }
};

emulator::Program program_of(const Region& region, const Offload& offload, const Plan& plan) {
  emulator::Recorder recorder;
  region_program(region, offload, plan).emit(recorder);
  const std::int64_t first = offload.hardware.line_bytes;
  emulator::Program program{.hardware = offload.hardware,
                            .arena_bytes = static_cast<std::uint64_t>(region.memory_bytes),
                            .tensors = region.inputs,
                            .instructions = std::move(recorder.instructions)};
  program.tensors.append_range(region.outputs);
  if (region.constants.size() > first)
    program.data = {{static_cast<std::uint64_t>(first), {std::from_range, region.constants.bytes().subspan(first)}}};
  return program;
}

Paths export_regions(const ExportCommand& command, const Offload& offload, const Plan& plan) {
  Paths paths;
  for (const Region& region : offload.regions) {
    const emulator::Program program = program_of(region, offload, plan);
    const std::string name = concat(command.stem(), paths.size() + 1);
    std::ostringstream c;
    if (command.format == "c") emulator::export_c(program, name, c);
    std::filesystem::create_directories(command.output);
    paths.push_back(std::filesystem::path(command.output) / concat(name, command.extension()));
    if (region.chunks)
      note(concat(name, " computes one chunk of ", count_of(region.chunks->rows, "row"),
                  ": run it once for each chunk"));
    command.format == "c" ? write_file(paths.back(), c.view()) : emulator::save_program(program, paths.back());
  }
  return paths;
}

// A spreadsheet would take a name that starts with an operator for a formula.
std::string csv_text(const std::string& text) {
  const bool looks_like_formula = !text.empty() && std::string_view("=+-@").contains(text.front());
  return concat(std::quoted((looks_like_formula ? "'" : "") + printable(text), '"', '"'));
}

Paths export_tiles(const ExportCommand& command, const AcceleratorBackend& backend, const Log& log) {
  using namespace accelerator;
  const std::vector<WorkloadUse> uses = backend.workloads({});
  std::vector<std::vector<Schedule>> tried(uses.size());
  for (std::size_t i = 0; i < uses.size(); ++i) {
    for (const Record& record : log.records(key_of(uses[i].workload), backend.target()))
      tried[i].push_back(record.schedule);
  }
  std::vector<std::optional<LibraryTiles>> tiles(uses.size());
  parallel_for(uses.size(), [&](std::size_t i) {
    tiles[i] = library_tiles(backend.layer_of(uses[i].workload), backend.partition().hardware, tried[i]);
  });

  std::string table = "node,count,kind,groups,N,C,K,P,Q,R,S,stride,tN,tC,tK,tP,tQ,tR,tS,baseline_cycles,cycles\n";
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (!tiles[i]) continue;
    const Layer& layer = backend.layer_of(uses[i].workload);
    const auto& [is_matrix_product, size, cycles, baseline_cycles] = *tiles[i];
    const std::array numbers{
        layer.groups,        layer.batch,        layer.inputs,    layer.outputs,        layer.output_columns(),
        layer.output_rows(), layer.columns.taps, layer.rows.taps, layer.columns.stride, size[kBatch],
        size[kInputs],       size[kOutputs],     size[kColumns],  size[kRows],          size[kKernelColumns],
        size[kKernelRows],   baseline_cycles,    cycles};
    table += concat(csv_text(uses[i].origins.front().node), ",", uses[i].count,
                    is_matrix_product ? ",matmul," : ",conv,", join(numbers, ","), "\n");
  }
  std::filesystem::create_directories(command.output);
  const std::string path = std::filesystem::path(command.output) / concat(command.stem(), command.extension());
  write_file(path, table);
  return {path};
}

ExitStatus run(const ExportCommand& command) {
  const SharedOptions& options = command.shared;
  const Compiler compiler = open_compiler(options);
  Compilation& compilation = compiler.compilation();
  if (hardware_of(compilation.testbed().target()) == nullptr)
    throw InputError({"--target", "only an accelerator has programs and tile sizes to export",
                      "add --target gemmini16, or use `tune build`"});
  check_prefix(command.name);
  OutputGuard(options).writes_series("-o", command.output, command.stem(), command.extension()).check();
  const AcceleratorBackend& backend = *as_accelerator(compilation.backend());
  const Paths paths = command.format == "tiles"
                          ? export_tiles(command, backend, compilation.log())
                          : export_regions(command, backend.packed_partition(), compilation.resolution().plan);
  if (paths.empty()) note("no node runs on the accelerator; `tune inspect` says why");
  if (options.json) print_json({{"files", paths}});
  for (const std::string& path : options.json ? Paths{} : paths) std::cout << "Wrote " << path << "\n";
  return ExitStatus::kDone;
}

}  // namespace

void add_export_command(Command program) {
  const Command command = program.subcommand({
      .name = "export",
      .summary = "Write an accelerator's programs, their C, or tile sizes for Gemmini's library",
      .examples = {"tune export model.onnx --target gemmini16 --scales model.scales.json -o programs",
                   "tune export model.onnx --target gemmini16 --format tiles -o ."},
  });
  auto& state = command.state<ExportCommand>();
  add_shared_options(command, state.shared, {Shared::kModel});
  command.option("-o,--output", "DIR", state.output, "The folder to write to").required();
  command.option("--format", "NAME", state.format, "For each region a 'program' or 'c'; or a table of 'tiles'")
      .one_of({"program", "c", "tiles"});
  command.option("--name", "NAME", state.name, "The prefix of the files and of the C functions");
  add_shared_options(command, state.shared, {Shared::kDb, Shared::kTarget, Shared::kJson});
  command.on_run([&state] { return run(state); });
}

}  // namespace tilewright
