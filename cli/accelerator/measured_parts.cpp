#include "cli/accelerator/measured_parts.h"

#include <nlohmann/json.hpp>

#include "support/format.h"

namespace tilewright {
namespace {

std::string gain_text(const nlohmann::ordered_json& milliseconds) {
  const double untuned = milliseconds["default"];
  const double tuned = milliseconds["tuned"];
  return concat("default ", milliseconds_text(untuned), ", tuned ", milliseconds_text(tuned), " (",
                fixed(tuned > 0 ? untuned / tuned : 1, 2), "x)");
}

}  // namespace

void add_host_coverage(Compilation& compilation, Printout& out) {
  out.add_line(concat("The CPU's part (", Target(compilation.testbed().cpu())->describe(), ") has ",
                      coverage_text(compilation.resolution().host_tasks)));
}

void add_measured_gains(const nlohmann::ordered_json& summary, Printout& out) {
  if (summary.contains("device")) {
    out.add_line(concat("The layers, measured on the device '", summary["device"]["name"].get<std::string>(),
                        "': ", gain_text(summary["device"]["layers_ms"])));
  }
  if (summary["host"].contains("kernels_ms") && summary["host"]["kernels_ms"]["tuned"] > 0)
    out.add_line("The CPU's kernels, measured one by one: " + gain_text(summary["host"]["kernels_ms"]));
}

}  // namespace tilewright
