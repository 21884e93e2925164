#include "compiler/fleet.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <tuple>

#include "compiler/budget/logged_trades.h"
#include "compiler/budget/promise.h"
#include "compiler/cpu/backend.h"
#include "support/hash.h"

namespace tilewright {
namespace {

// The machines in a log, any of which may stand in for a preset.
class LoggedMachines {
 public:
  explicit LoggedMachines(Compilation& whole) : all_(whole.log().targets()), threads_(whole.options().machine.threads) {
    const std::string structure = whole.float32_backend().graph_key().structure;
    for (const Trade& trade : whole.options().budget ? whole.log().trades(structure) : std::vector<Trade>{})
      tuners_.push_back(trade.target);
    for (const Selection& selection : whole.log().selections()) {
      if (selection.graph.structure == structure) tuners_.push_back(selection.target);
    }
  }

  // As the machine that tuned this model last, or else as the most like it. Only a machine that tuned this model says
  // how many threads the model should have.
  CpuTarget describe(const Fleet& fleet, std::size_t member) const {
    const CpuTarget& preset = fleet[member].cpu;
    const auto rank = [&](const Target& logged) {
      return std::tuple(threads_ && cpu_of(logged)->threads != threads_,
                        std::ranges::find(tuners_, logged) - tuners_.begin(), distance(logged, preset));
    };
    std::vector<Target> fitting = all_;
    std::erase_if(fitting, [&](const Target& logged) {
      return cpu_of(logged) == nullptr || !as_real_machine(fleet, member, *cpu_of(logged));
    });
    if (fitting.empty()) return preset;
    const Target best = std::ranges::min(fitting, {}, rank);
    CpuTarget cpu = as_real_machine(fleet, member, *cpu_of(best)).value();
    if (threads_ || !std::ranges::contains(tuners_, best)) cpu.threads = preset.threads;
    return cpu;
  }

 private:
  std::vector<Target> all_;
  std::optional<int> threads_;  // If the user gave them.
  std::vector<Target> tuners_;  // Of this model, the latest first.
};

// The whole has given the notes about the options.
CompilerOptions options_for(const CpuTarget& cpu, const CompilerOptions& whole, bool keeps_budget) {
  CompilerOptions options = whole;
  options.accelerator = {};
  options.on_note = [name = cpu.cpu, on_note = whole.on_note](const Message& message) {
    on_note(say("for ", name, ", ", message));
  };
  if (!keeps_budget) {
    options.budget.reset();
    options.calibrate.clear();
  }
  return options;
}

bool has_machine_for(const Log& log, const Fleet& fleet, std::size_t member) {
  return std::ranges::any_of(log.targets(), [&](const Target& logged) {
    return cpu_of(logged) != nullptr && as_real_machine(fleet, member, *cpu_of(logged));
  });
}

}  // namespace

std::string variant_text(const Testbed& testbed) {
  return concat("the variant that ", testbed.workers() ? "the worker" : "this machine",
                " takes: ", testbed.target()->describe());
}

std::vector<std::unique_ptr<Compilation>> open_variants(Compilation& whole) {
  const Fleet& fleet = whole.testbed().fleet();
  const std::optional<ErrorBudget>& budget = whole.options().budget;
  const LoggedMachines machines(whole);
  std::vector<std::unique_ptr<Compilation>> variants;
  std::vector<std::string> in_float32;
  for (std::size_t member = 0; member < fleet.size(); ++member) {
    const CpuTarget cpu = machines.describe(fleet, member);
    // Float32 keeps any budget, so a variant that was never tuned under it is no mistake.
    const bool has_own_trade = budget && has_trade(whole.log(), whole.float32_backend(), cpu, *budget);
    if (!has_own_trade) in_float32.push_back(cpu.cpu);
    variants.push_back(std::make_unique<Compilation>(whole, cpu, options_for(cpu, whole.options(), has_own_trade)));
  }
  if (!budget || in_float32.empty()) return variants;
  if (in_float32.size() == fleet.size()) refuse_for_want_of_trade(whole.log(), whole.float32_backend(), *budget);
  whole.note(concat("the log has no choice of arithmetic for ", join(in_float32, ", "), ", so that code is float32"));
  return variants;
}

std::vector<Compilation*> variants_to_be_tuned(Compilation& whole) {
  const Fleet& fleet = whole.testbed().fleet();
  std::vector<Compilation*> chosen;
  for (std::size_t member = 0; member < fleet.size(); ++member) {
    if (fleet[member].is_named || has_machine_for(whole.log(), fleet, member))
      chosen.push_back(whole.variants()[member].get());
  }
  if (chosen.empty()) chosen.push_back(&whole.principal());
  return chosen;
}

CompiledModel compile_variants(Compilation& whole, const BuildOptions& options) {
  std::vector<CpuTarget> cpus;
  for (const auto& variant : whole.variants()) cpus.push_back(variant->testbed().cpu());
  ModelBuilder builder({options.name, to_hex(whole.float32_backend().model().hash)}, cpus);
  for (const auto& [number, variant] : std::views::enumerate(whole.variants())) {
    const std::string dump = options.dump.empty() ? "" : concat(options.dump, "/", number, "-", cpus[number].cpu);
    const Plan& plan = variant->resolution().plan;
    dynamic_cast<const CpuBackend&>(variant->backend()).add_variant(plan, dump, builder);
  }
  return std::move(builder).finish();
}

nlohmann::ordered_json variant_fields(Compilation& whole) {
  auto listed = nlohmann::ordered_json::array();
  for (const auto& variant : whole.variants()) {
    nlohmann::ordered_json fields{{"target", variant->testbed().target()->to_json()}};
    fields.update(coverage_fields(variant->resolution().tasks()));
    if (const std::optional<Trade>& trade = variant->trade(); whole.options().budget)
      fields["error"] = trade ? error_fields(trade->budget, trade->error) : nullptr;
    listed.push_back(std::move(fields));
  }
  return listed;
}

}  // namespace tilewright
