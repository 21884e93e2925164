#include "regress/state.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "support/files.h"
#include "support/hash.h"
#include "support/json.h"
#include "support/text.h"

namespace tilewright {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

std::string file_name_for(const std::string& name) {
  std::string safe = name.substr(0, 64);
  std::ranges::replace_if(safe, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_' && c != '-'; }, '_');
  return safe == name ? name : concat(safe, ".", to_hex(hash_text(name)));
}

// Of logs with one name, the state's own or else the first keeps it, so that a model added at the end renames nothing.
void assign_logs(std::vector<SuiteModel>& models, const fs::path& state) {
  const auto identity = [](const fs::path& log) { return fs::weakly_canonical(fs::absolute(log)); };
  std::map<fs::path, fs::path> exports;
  for (SuiteModel& model : models) {
    if (!model.options.log.empty()) continue;
    model.options.log = state / "tuning.db";
    exports[identity(model.options.log)] = state / "tuning.jsonl";
  }
  for (SuiteModel& model : models) {
    const fs::path log = identity(model.options.log);
    std::string stem = fs::path(model.options.log).stem();
    while (!exports.contains(log)) {
      const fs::path exported = state / (stem + ".jsonl");
      if (!std::ranges::contains(exports | std::views::values, exported)) exports[log] = exported;
      stem += "-" + file_name_for(model.name);
    }
    if (identity(exports[log]) != log) model.exported_log = exports[log];
  }
}

std::vector<std::string> baseline_files(const fs::path& state) {
  std::vector<std::string> files;
  std::error_code no_folder;
  for (const fs::path& machine : fs::directory_iterator(state, no_folder)) {
    for (const fs::path& model : fs::directory_iterator(machine, no_folder)) {
      for (const char* name : {"baseline.json", "baseline.so"}) {
        if (fs::exists(model / name, no_folder)) files.push_back(model / name);
      }
    }
  }
  return files;
}

void append_to_history(const fs::path& machine, const Json& result) {
  const fs::path path = machine / "history.jsonl";
  std::string history = fs::exists(path) ? std::string(map_file(path).text()) : "";
  if (!history.empty() && !history.ends_with('\n')) history += '\n';
  write_file(path, concat(history, json_text(result), "\n"));
}

bool history_has_baseline(const fs::path& machine, const std::string& name) {
  const std::string path = machine / "history.jsonl";
  std::ifstream history(path);
  for (std::string line; std::getline(history, line);) {
    Json night = Json::parse(line, refuse_deep_json(path), false);
    if (night.is_object() && night["name"] == name && night["baseline_updated"] == true) return true;
  }
  return false;
}

}  // namespace tilewright
