// Fills the report's findings from a log and the state of the nightly job.
#pragma once

#include "compiler/compilation.h"
#include "report/findings.h"

namespace tilewright::report {

Findings gather_findings(Compilation& compilation, const std::string& nightly_state, const Wording& wording);

// Each adds what one backend knows of the tasks, which are in the resolution's order. False if it is another's model.
bool describe_kernels(Findings& findings, Compilation& compilation, const Wording& wording);
bool describe_layers(Findings& findings, Compilation& compilation, const Wording& wording);

// Of a Selection or one of its Choices.
Costs milliseconds_of(const auto& raced) {
  return {static_cast<double>(raced.default_nanoseconds) / 1e6, static_cast<double>(raced.tuned_nanoseconds) / 1e6};
}

}  // namespace tilewright::report
