#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "accelerator/emulator/files/hardware_file.h"
#include "accelerator/emulator/files/program.h"
#include "accelerator/emulator/files/replay.h"
#include "accelerator/emulator/files/report.h"
#include "accelerator/emulator/functional.h"
#include "accelerator/emulator/timing.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "frontend/tensors/tensor_files.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

using emulator::Hardware;

struct EmulateCommand {
  SharedOptions shared;
  std::string program;
  std::string replay;
  std::string outputs;
  std::string trace;
  std::int64_t trace_limit = 200'000;
  bool timing_only = false;
  bool disassemble = false;
  std::string export_c;
  std::string name = "model";
};

// Each way to use the command takes its own options, and none may be silently ignored.
void check_usage(const EmulateCommand& command) {
  if (command.program.empty() == command.replay.empty()) {
    throw InputError({"tune emulate", "give either a PROGRAM or --replay", "see `tune emulate --help`"});
  }
  std::vector<std::string> given;
  const auto add = [&](bool is_given, const char* name) {
    if (is_given) given.emplace_back(name);
  };
  const bool has_data = !command.shared.compiler.model.inputs.empty() || !command.outputs.empty();
  add(!command.replay.empty(), "--replay");
  add(command.disassemble, "--disassemble");
  add(!command.export_c.empty(), "--export-c");
  add(command.timing_only, "--timing-only");
  add(has_data, command.outputs.empty() ? "--inputs" : "--outputs");
  add(!command.trace.empty() && !command.timing_only && !has_data, "--trace");
  if (given.size() > 1) {
    throw InputError(
        {"tune emulate", concat(given[0], " cannot be combined with ", given[1]), "run the command twice"});
  }
}

std::string percent(double share) { return fixed(100 * share, 1) + "%"; }

std::string hardware_text(const Hardware& hardware) {
  return concat(hardware.name, " (timing: ", to_text(timing_status(hardware)), ")");
}

nlohmann::ordered_json hardware_fields(const Hardware& hardware) {
  return {{"target", hardware.name}, {"timing_status", to_text(timing_status(hardware))}};
}

void replay_tilings(const EmulateCommand& command) {
  const Hardware hardware = command.shared.compiler.machine.target.empty()
                                ? Hardware{}
                                : emulator::load_hardware(command.shared.compiler.machine.target);
  const std::vector<emulator::ReplayRow> rows = emulator::replay(command.replay, hardware);
  const emulator::Accuracy accuracy = accuracy_of(rows);
  if (command.shared.json) {
    nlohmann::ordered_json result = hardware_fields(hardware);
    for (const auto& row : rows) result["cycles"].push_back(row.predicted);
    if (accuracy.rows > 0) {
      result.update({{"median_error", accuracy.median_error},
                     {"worst_error", accuracy.worst_error},
                     {"share_within_25_percent", accuracy.share_within_25_percent},
                     {"pair_count", accuracy.pairs},
                     {"ordered_pair_count", accuracy.ordered_pairs}});
    }
    return print_json(result);
  }

  std::vector<Row> table;
  for (const auto& [line, tiling, searches_for_tile, measured, predicted] : rows) {
    table.push_back({concat(line), tiling.layer.is_convolution ? "conv" : "matmul", join(tiling.layer.extents, "x"),
                     join(tiling.tile, "x"), concat(predicted), measured ? fixed(*measured, 0) : "",
                     measured ? percent(static_cast<double>(predicted) / *measured - 1) : ""});
  }
  print_table({{"Line", true}, {"Kind"}, {"CKPQRS"}, {"Tile"}, {"Cycles", true}, {"Measured", true}, {"Error", true}},
              table);
  std::cout << "\nEmulated on " << hardware_text(hardware) << ".\n";
  if (accuracy.rows == 0) return;
  std::cout << "The median error over " << count_of(accuracy.rows, "row") << " is " << percent(accuracy.median_error)
            << ", and the worst " << percent(accuracy.worst_error) << "; " << percent(accuracy.share_within_25_percent)
            << " of the rows are within 25%.\nOf " << count_of(accuracy.pairs, "pair")
            << " of one layer's tilings that differ by more than 10%, " << accuracy.ordered_pairs
            << " are in the measured order.\n";
}

void fill_inputs(const emulator::Program& program, const std::string& path, std::span<std::byte> arena) {
  std::vector<std::string> names;
  for (const emulator::Tensor& tensor : program.tensors) names.push_back(tensor.name);
  for (const auto& [name, array] : match_names(read_tensors(path), names)) {
    const emulator::Tensor& tensor = *std::ranges::find(program.tensors, name, &emulator::Tensor::name);
    const std::size_t bytes = array.type() == DType::kString ? 0 : array.bytes().size();
    if (bytes != tensor.bytes) {
      throw InputError({path,
                        concat("'", printable(name), "' has ", bytes, " bytes, but the program needs ", tensor.bytes),
                        "check its element type and its shape"});
    }
    std::ranges::copy(array.bytes(), arena.data() + tensor.address);
  }
}

// The tensors that the program stored to, as flat arrays.
NamedArrays outputs_of(const emulator::Program& program, const emulator::Statistics& statistics,
                       std::span<const std::byte> arena) {
  NamedArrays outputs;
  for (std::size_t i = 0; i < program.tensors.size(); ++i) {
    if (statistics.tensor_bytes[i].written == 0) continue;
    const emulator::Tensor& tensor = program.tensors[i];
    const auto bytes = static_cast<std::int64_t>(tensor.bytes);
    const bool is_float = program.hardware.element == emulator::Element::kFloat32 && bytes % 4 == 0;
    const Array array = is_float ? Array(DType::kFloat32, {bytes / 4}) : Array(DType::kInt8, {bytes});
    std::ranges::copy(arena.subspan(tensor.address, tensor.bytes), array.bytes().begin());
    outputs.push_back({tensor.name, array});
  }
  return outputs;
}

void print_statistics(const emulator::Program& program, const emulator::Statistics& statistics) {
  const Hardware& hardware = program.hardware;
  std::cout << statistics.cycles << " emulated cycles on " << hardware_text(hardware) << "\n"
            << count_of(statistics.instructions, "instruction") << ", " << count_of(statistics.macs, "multiply-add")
            << ", utilisation " << percent(statistics.utilisation) << "\nRows used: " << statistics.peak_scratchpad_rows
            << " of " << hardware.scratchpad_rows() << " in the scratchpad, " << statistics.peak_accumulator_rows
            << " of " << hardware.accumulator_rows() << " in the accumulator\n\n";

  std::vector<Row> times;
  const auto add_times = [&](const char* prefix, const auto& names, const auto& cycles) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (cycles[i] == 0) continue;
      times.push_back({concat(prefix, names[i]), concat(cycles[i]),
                       percent(static_cast<double>(cycles[i]) / static_cast<double>(statistics.cycles))});
    }
  };
  add_times("busy: ", emulator::kUnitNames, statistics.busy);
  add_times("execute stalled: ", emulator::kStallNames, statistics.stalls);
  print_table({{"Time"}, {"Cycles", true}, {"Share", true}}, times);

  std::vector<Row> traffic;
  for (std::size_t i = 0; i < program.tensors.size(); ++i) {
    const auto [read, written] = statistics.tensor_bytes[i];
    traffic.push_back({printable(program.tensors[i].name), concat(read), concat(written)});
  }
  traffic.push_back({"(all)", concat(statistics.bytes.read), concat(statistics.bytes.written)});
  std::cout << "\n";
  print_table({{"Tensor"}, {"Bytes read", true}, {"Bytes written", true}}, traffic);
}

void run_program(const EmulateCommand& command, const emulator::Program& program) {
  const auto run_on = [&](auto& engine) {
    if (engine.consume(program.instructions)) return;
    const emulator::Fault& fault = *engine.fault();
    throw InputError({command.program, concat(to_text(fault), "\n  ", disassemble(program.instructions[fault.index]))});
  };
  std::vector<std::byte> arena;
  if (!command.timing_only) {
    arena = initial_arena(program);
    if (!command.shared.compiler.model.inputs.empty())
      fill_inputs(program, command.shared.compiler.model.inputs, arena);
    emulator::FunctionalEngine functional(program.hardware, arena);
    run_on(functional);
  }
  const std::int64_t trace_limit = command.trace.empty() ? 0 : command.trace_limit;
  emulator::TimingEngine timing(program.hardware, {.tensors = program.tensors, .trace_limit = trace_limit});
  run_on(timing);
  const emulator::Statistics statistics = timing.statistics();

  if (!command.outputs.empty()) write_tensors(command.outputs, outputs_of(program, statistics, arena));
  if (!command.trace.empty()) save_chrome_trace(command.trace, program.hardware, timing.trace());
  if (trace_limit != 0 && std::ssize(timing.trace()) == trace_limit) {
    note(concat("the trace stops after ", count_of(trace_limit, "event"), "; --trace-limit raises that"));
  }
  if (!command.shared.json) return print_statistics(program, statistics);
  nlohmann::ordered_json result = hardware_fields(program.hardware);
  result.update(nlohmann::ordered_json(emulator::to_json(statistics, program.tensors)));
  print_json(result);
}

void print_listing(const EmulateCommand& command, const emulator::Program& program) {
  if (!command.shared.json) return disassemble(program, std::cout);
  std::vector<std::string> lines;
  for (const emulator::Instruction& instruction : program.instructions) lines.push_back(disassemble(instruction));
  print_json({{"listing", lines}});
}

void export_program(const EmulateCommand& command, const emulator::Program& program) {
  write_file(command.export_c, [&](std::ostream& out) { export_c(program, command.name, out); });
  if (command.shared.json) return print_json({{"output", command.export_c}});
  std::cout << "Wrote " << command.export_c << "\n";
}

void emulate(const EmulateCommand& command) {
  check_usage(command);
  OutputGuard(command.shared)
      .reads(command.program, "the program")
      .writes_tensors("--outputs", command.outputs)
      .writes("--trace", command.trace)
      .writes("--export-c", command.export_c)
      .check();
  if (!command.replay.empty()) return replay_tilings(command);
  emulator::Program program = emulator::load_program(command.program);
  if (!command.shared.compiler.machine.target.empty())
    program.hardware = emulator::load_hardware(command.shared.compiler.machine.target);
  if (command.disassemble) return print_listing(command, program);
  if (!command.export_c.empty()) return export_program(command, program);
  run_program(command, program);
}

}  // namespace

void add_emulate_command(Command program) {
  const Command command = program.subcommand({
      .name = "emulate",
      .summary = "Run an accelerator program, or predict the cycles of a table of tilings",
      .examples = {"tune emulate model.twp --trace trace.json", "tune emulate model.twp --disassemble",
                   "tune emulate model.twp --export-c model.c", "tune emulate --replay tilings.csv --json"},
  });
  auto& state = command.state<EmulateCommand>();
  command.option("PROGRAM", "FILE", state.program, "The program to run");
  command.option("--replay", "FILE", state.replay, "Predict the cycles of each row of this CSV file instead");
  command.option("--target", "T", state.shared.compiler.machine.target,
                 "An accelerator preset or a hardware file (default: the program's own, or gemmini16)");
  command.option("--inputs", "IN", state.shared.compiler.model.inputs,
                 "Arrays whose bytes fill the tensors of the same names");
  command.option("--outputs", "OUT", state.outputs, "Write the tensors that the program stores to, as flat arrays");
  command.flag("--timing-only", state.timing_only, "Count cycles without computing values");
  command.option("--trace", "FILE", state.trace, "Write a Chrome trace");
  command.option("--trace-limit", "N", state.trace_limit, "The most events in the trace", {.least = 1});
  command.flag("--disassemble", state.disassemble, "List the instructions instead of running them");
  command.option("--export-c", "FILE", state.export_c, "Write the program as C over Gemmini's macros instead");
  command.option("--name", "NAME", state.name, "The prefix of that C file's symbols");
  add_shared_options(command, state.shared, {Shared::kJson});
  command.on_run([&state] {
    emulate(state);
    return ExitStatus::kDone;
  });
}

}  // namespace tilewright
