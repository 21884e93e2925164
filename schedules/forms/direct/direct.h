// The form that computes each element as the task says. It applies to every task.
#pragma once

#include "schedules/forms/form.h"

namespace tilewright {

// The register tile and the loop order of a contraction that the task's last stage reads.
namespace decision {
extern const Decision kProducerRows;
extern const Decision kProducerVectors;
extern const Decision kProducerOrder;
}  // namespace decision

Outline direct_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs);

}  // namespace tilewright
