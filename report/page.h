// The report as one HTML file that needs nothing else.
#pragma once

#include <string>

#include "report/findings.h"

namespace tilewright::report {

std::string page_of(const Findings& findings);

}  // namespace tilewright::report
