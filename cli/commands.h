// The program's commands, one file each. main.cpp lists them in the order of the help.
#pragma once

#include "cli/command_line.h"

namespace tilewright {

void add_tune_command(Command program);  // Named "tune", which may be left out: `tune MODEL.onnx`.
void add_build_command(Command program);
void add_run_command(Command program);
void add_verify_command(Command program);
void add_bench_command(Command program);
void add_inspect_command(Command program);
void add_db_command(Command program);
void add_cost_model_command(Command program);
void add_report_command(Command program);
void add_regress_command(Command program);
void add_emulate_command(Command program);
void add_sweep_command(Command program);
void add_export_command(Command program);
void add_target_command(Command program);
void add_worker_command(Command program);

}  // namespace tilewright
