#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "compiler/compilation.h"
#include "measure/compare/comparison.h"

namespace tilewright {
namespace {

struct RunCommand {
  SharedOptions shared;
  std::string outputs;
};

ExitStatus run(const RunCommand& command) {
  OutputGuard(command.shared).writes_tensors("--outputs", command.outputs).check();
  const SharedOptions& options = command.shared;
  const Compiler compiler = open_compiler(options);
  const Library library = compiler.compilation().runnable();
  const bool has_inputs = !options.compiler.model.inputs.empty();
  if (!has_inputs && !std::ranges::all_of(library.info().inputs, &Port::has_default)) {
    throw InputError({"tune run", "--inputs is required", "give an .npz or .npy file, or a folder of input_K.pb"});
  }
  const NamedArrays outputs = library.run(has_inputs ? compiler.compilation().inputs_for(library) : NamedArrays{});
  write_tensors(command.outputs, outputs, containers_in(library.info().metadata));

  auto listed = nlohmann::ordered_json::array();
  std::vector<Row> rows;
  for (const auto& [name, array] : outputs) {
    listed.push_back({{"name", name}, {"type", name_of(array.type())}, {"shape", array.dims()}});
    rows.push_back({name, type_text(array)});
  }
  if (options.json) {
    print_json({{"outputs", listed}});
  } else {
    print_table({{"Output"}, {"Type"}}, rows);
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_run_command(Command program) {
  const Command command = program.subcommand({
      .name = "run",
      .summary = "Run a model once, from files to files",
      .examples = {"tune run model.so --inputs in.npz --outputs out.npz",
                   "tune run model.onnx --inputs test_data_set_0 --outputs results"},
  });
  auto& state = command.state<RunCommand>();
  add_shared_options(command, state.shared, {Shared::kModelOrLibrary, Shared::kInputs});
  command.option("--outputs", "OUT", state.outputs, "An .npz or .npy file, or a folder for output_K.pb").required();
  add_shared_options(command, state.shared, {Shared::kDb, Shared::kTarget, Shared::kWorkers, Shared::kJson});
  command.on_run([&state] { return run(state); });
}

}  // namespace tilewright
