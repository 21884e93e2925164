// The table of forms. Each row is defined in the file or the folder of its name, and no other file names it.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "schedules/forms/form.h"

namespace tilewright {

Form direct_form();
Form winograd_form();
Form paired_form();

inline std::span<const Form> all_forms() {
  static const std::array kForms{direct_form(), winograd_form(), paired_form()};
  return kForms;
}

// An arithmetic of patches falls back on plain sums where no form has patches.
inline bool is_in_patches(const Anatomy& anatomy, const Context& context) {
  return context.arithmetic().patch > 0 && anatomy.narrows && std::ranges::any_of(all_forms(), [&](const Form& form) {
           return form.narrows_patches && form.is_admitted(anatomy, context) && form.applies(anatomy, context);
         });
}

inline bool serves_arithmetic(const Form& form, const Anatomy& anatomy, const Context& context) {
  if (!context.arithmetic().narrows_factors() && !context.arithmetic().narrows_weights_alone()) return true;
  return is_in_patches(anatomy, context) ? form.narrows_patches : form.narrows_plain_sums;
}

// Null for an unknown name.
inline const Form* find_form(std::string_view name) {
  const auto found = std::ranges::find(all_forms(), name, &Form::name);
  return found == all_forms().end() ? nullptr : &*found;
}

}  // namespace tilewright
