// The judging part of a night: build a model, check its outputs, and compare it with its baseline.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "compiler/compilation.h"
#include "regress/night.h"

namespace tilewright {

// Adds its findings to `result`. `folder` has the baseline, which a new, faster or accepted build replaces. The build
// is left there as latest.so.
void examine(const SuiteModel& model, Compilation& compilation, const std::filesystem::path& folder,
             const NightOptions& options, nlohmann::ordered_json& result);

void add_failure(nlohmann::ordered_json& result, std::string_view kind, const std::string& message);

}  // namespace tilewright
