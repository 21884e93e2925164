// A form is an algorithm for a task, such as plain loops or a fast convolution. This is one row of the table of forms.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/analysis/anatomy.h"
#include "schedules/emit/outline.h"

namespace tilewright {

// How a form's float results differ from plain sums'. Integers are exact in every form.
struct FormError {
  // It combines values that the operator keeps apart, so only the layers of graph/passes/exactness.h may take it.
  bool mixes_values = false;
  bool rounds_coarsely = false;  // See SearchSpace::rounds_coarsely.
  double tolerance = 5e-5;       // See Space::tolerance.
  // Why one of its schedules is too inexact for any layer. Null if none is.
  std::optional<std::string> (*inexactness)(const Schedule&) = nullptr;
};

struct Form {
  std::string_view name;  // Logs store it.

  bool (*applies)(const Anatomy&, const Context&);
  std::string_view requirement;  // The same in words, for a schedule that is refused.

  // What it can do beyond products of floats and of a model's own bytes.
  bool narrows_plain_sums = false;
  bool narrows_patches = false;  // See Arithmetic::patch.

  std::vector<Decision> decisions;  // Samples draw them in this order.
  // Candidates for the default, by rules of thumb, which the estimate then ranks. They need not name the form.
  std::vector<Schedule> (*defaults)(const Anatomy&, const Context&);
  // A register tile that spills is not worth a trial.
  bool (*fits_registers)(const Schedule&, const Anatomy&, const Context&);

  FormError error;

  // The stages that it expands a task into.
  Outline (*outline)(const Anatomy&, const Schedule&, const Context&, Repairs);

  // Whether its error is allowed in this workload.
  bool is_admitted(const Anatomy& anatomy, const Context& context) const {
    return !error.mixes_values ||
           (anatomy.contracts && (context.workload.may_mix || !is_float(anatomy.operands[0].value.type())));
  }
};

}  // namespace tilewright
