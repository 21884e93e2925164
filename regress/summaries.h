// A night's results, as an array of what `run_night` returns, for people and for CI systems.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace tilewright {

std::string text_summary(const nlohmann::ordered_json& results);
std::string markdown_summary(const nlohmann::ordered_json& results);
std::string junit_summary(const nlohmann::ordered_json& results);

}  // namespace tilewright
