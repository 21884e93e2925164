#include "cli/accelerator/measured_parts.h"

#include <nlohmann/json.hpp>

#include "support/format.h"
#include "target/accelerator/accelerator.h"

namespace tilewright {
namespace {

std::string gain_text(const nlohmann::ordered_json& milliseconds) {
  const double untuned = milliseconds["default"];
  const double tuned = milliseconds["tuned"];
  return concat("default ", milliseconds_text(untuned), ", tuned ", milliseconds_text(tuned), " (",
                fixed(tuned > 0 ? untuned / tuned : 1, 2), "x)");
}

// A log may have a device's records where the build is for the emulator, or the other way round.
void note_records_of_other_devices(Compilation& compilation) {
  if (compilation.resolution().count(Coverage::kTuned) > 0) return;
  const Target& own = compilation.testbed().target();
  for (const Target& logged : compilation.log().targets()) {
    if (logged == own || on_device(logged, "") != on_device(own, "")) continue;
    note(concat("the log has records only for ", logged->describe(), "; to use them, give --target the file that ",
                "`tune target` writes with the --driver or --worker of that run"));
  }
}

}  // namespace

void add_host_coverage(Compilation& compilation, Printout& out) {
  note_records_of_other_devices(compilation);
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
