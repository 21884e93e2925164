// The lines about what is timed beside an accelerator's cycles: its host, and a real device.
#pragma once

#include "cli/output.h"
#include "compiler/compilation.h"

namespace tilewright {

// What the log has for the host, with a note if it has the layers only for another device.
void add_host_coverage(Compilation& compilation, Printout& out);
// From the summary of a tuning run.
void add_measured_gains(const nlohmann::ordered_json& summary, Printout& out);

}  // namespace tilewright
