// The folder that a nightly job keeps from night to night.
//
// It holds tuning.db, an export of each log, and a folder for each kind of machine. That has history.jsonl, with one
// result a line, and for each model baseline.json and, for a CPU, baseline.so.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "regress/suite.h"

namespace tilewright {

// A model's name as that of a file or folder. Different names stay different.
std::string file_name_for(const std::string& name);

// Gives the state's log to the models that name none, and to each log an export of its own.
void assign_logs(std::vector<SuiteModel>& models, const std::filesystem::path& state);

// The files of the baselines, of every model and machine.
std::vector<std::string> baseline_files(const std::filesystem::path& state);

// `machine` is a machine's folder.
void append_to_history(const std::filesystem::path& machine, const nlohmann::ordered_json& result);
bool history_has_baseline(const std::filesystem::path& machine, const std::string& name);

}  // namespace tilewright
