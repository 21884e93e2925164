// Fills the report's findings from a log and the state of the nightly job.
#pragma once

#include <string>

#include "compiler/resolve.h"
#include "report/findings.h"

namespace tilewright::report {

Findings gather_findings(const Model& model, const Log& log, const Target& target, const std::string& nightly_state);

}  // namespace tilewright::report
