#include "report/nights.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "support/error.h"
#include "support/hash.h"
#include "support/json.h"
#include "support/text.h"

namespace tilewright::report {

std::vector<Night> read_nights(const std::string& state, std::uint64_t model_hash, const Target& target) {
  if (!std::filesystem::is_directory(state)) return {};
  const std::string hash = to_hex(model_hash);
  std::map<std::string, std::vector<Night>> by_name;
  std::set<std::string> names;
  for (const std::filesystem::path& machine : std::filesystem::directory_iterator(state)) {
    const auto is_own = [&](const Target& edition) { return machine.string().ends_with(edition.key()); };
    if (!is_own(target) && std::ranges::none_of(target->earlier_editions(), is_own)) continue;
    const std::string path = machine / "history.jsonl";
    std::ifstream file(path);
    std::string line;
    for (int number = 1; std::getline(file, line); ++number) {
      if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
      const std::string where = concat(path, ", line ", number);
      try {
        auto night = nlohmann::ordered_json::parse(line, refuse_deep_json(where));
        const std::string name = night.at("name");
        if (night["model_hash"] == hash) names.insert(name);
        const bool has_cycles = night.contains("cycles");
        by_name[name].push_back({night.at("date"), night["verdict"].is_null() ? "" : night["verdict"],
                                 night.at("passed"),
                                 has_cycles ? night["cycles"].value("tuned", 0.0) : night.value("latency_ms", 0.0),
                                 night.value(has_cycles ? "baseline_cycles" : "baseline_latency_ms", 0.0)});
      } catch (const nlohmann::json::exception& error) {
        throw InputError({where, concat("this is no night's result: ", error.what()), "remove the line"});
      }
    }
  }
  std::vector<Night> nights;
  for (const std::string& name : names) nights.append_range(by_name[name]);
  std::ranges::stable_sort(nights, {}, &Night::date);
  return nights;
}

}  // namespace tilewright::report
