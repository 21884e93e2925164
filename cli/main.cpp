#include <iostream>
#include <new>
#include <system_error>

#include "cli/commands.h"
#include "cli/wording.h"
#include "runtime/core/run_error.h"
#include "support/error.h"
#include "support/version.h"

namespace tilewright {
namespace {

void add_commands(Command program) {
  add_tune_command(program);
  add_build_command(program);
  add_run_command(program);
  add_verify_command(program);
  add_bench_command(program);
  add_inspect_command(program);
  add_db_command(program);
  add_cost_model_command(program);
  add_report_command(program);
  add_regress_command(program);
  add_emulate_command(program);
  add_sweep_command(program);
  add_export_command(program);
  add_target_command(program);
  add_worker_command(program);
}

ExitStatus refuse(std::string_view message) {
  std::cerr << "error: " << message << "\n";
  return ExitStatus::kBadInput;
}

ExitStatus run_program(std::vector<std::string> arguments) {
  try {
    const ExitStatus status = run_command_line(std::move(arguments), add_commands);
    return std::cout.flush() ? status : refuse("standard output cannot be written");
  } catch (const InputError& error) {
    return refuse(worded(error.message()));
  } catch (const RunError& error) {
    return refuse(error.what());
  } catch (const std::system_error& error) {
    return refuse(error.what());
  } catch (const std::bad_alloc&) {
    return refuse("out of memory\nfix: use smaller shapes, or a machine with more memory");
  } catch (const std::exception& error) {
    std::cerr << "internal error: " << error.what() << "\nThis is a bug in Tilewright " << tool_version()
              << ". Please report it with the command and the model.\n";
    return ExitStatus::kOurBug;
  }
}

}  // namespace
}  // namespace tilewright

int main(int argc, char** argv) { return static_cast<int>(tilewright::run_program({argv + 1, argv + argc})); }
