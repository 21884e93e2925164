// A template is an algorithm that no tiling of a task's loops would reach, such as attention with a running softmax.
// It recognises a task by its structure, and writes the loop program itself. Its knobs are tuned like any decisions.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/schedule.h"
#include "ir/kernel.h"
#include "schedules/analysis/context.h"
#include "schedules/space/decisions.h"

namespace tilewright {

// How a template stands to the forms of schedules/forms/forms.h, for one workload.
enum class Claim : std::uint8_t {
  kRival,      // Tuning tries it beside them.
  kPreferred,  // Only it is proposed, since they are slow at other sizes than the typical ones. A log may name them.
  kSole,
};

class KernelTemplate {
 public:
  virtual ~KernelTemplate() = default;

  virtual std::string_view name() const = 0;  // A schedule's form. Logs store it.
  virtual Claim claim() const { return Claim::kSole; }

  // Each knob has the same choices in every workload, so that schedules can be borrowed. The default names them all.
  virtual std::vector<Knob> knobs() const { return {}; }
  virtual Schedule default_schedule() const { return {std::string(name())}; }
  virtual bool fits_registers(const Schedule& /*schedule*/) const { return true; }
  // Those of Space::feature_names that mean something here.
  virtual std::map<std::string, double> features(const Schedule& /*schedule*/) const { return {}; }

  virtual Kernel lower(const Schedule& schedule) const = 0;
};

// These are null for a workload that they do not serve. The context has to outlive the result.
std::unique_ptr<KernelTemplate> panels_template(const Context& context);
std::unique_ptr<KernelTemplate> lookup_template(const Context& context);
std::unique_ptr<KernelTemplate> update_template(const Context& context);
std::unique_ptr<KernelTemplate> attention_template(const Context& context);
std::unique_ptr<KernelTemplate> chain_template(const Context& context);
std::unique_ptr<KernelTemplate> forest_template(const Context& context);

inline std::unique_ptr<KernelTemplate> template_for(const Context& context) {
  if (product(context.workload.task->output().shape).is(0)) return nullptr;
  for (const auto make :
       {forest_template, panels_template, lookup_template, update_template, chain_template, attention_template}) {
    if (std::unique_ptr<KernelTemplate> found = make(context)) return found;
  }
  return nullptr;
}

// Attention of an open length, at one for which only the template's memory is small. Nothing if that serves it anyway.
std::optional<Workload> as_long_attention(const Workload& workload, const CpuTarget& target);

}  // namespace tilewright
