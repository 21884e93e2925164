// A model's results in the history that the nightly job keeps.
#pragma once

#include <string>
#include <vector>

#include "report/findings.h"
#include "target/target.h"

namespace tilewright::report {

// Oldest first, under each name that this model file has had in a suite. A missing folder has none.
std::vector<Night> read_nights(const std::string& state, std::uint64_t model_hash, const Target& target);

}  // namespace tilewright::report
