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

// Null for an unknown name.
inline const Form* find_form(std::string_view name) {
  const auto found = std::ranges::find(all_forms(), name, &Form::name);
  return found == all_forms().end() ? nullptr : &*found;
}

}  // namespace tilewright
