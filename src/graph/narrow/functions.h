// Cheaper formulas for activations and normalisations, which are right to about four digits. They keep NaNs.
#pragma once

#include "graph/task.h"

namespace tilewright {

Task with_cheaper_functions(Task task);
bool has_costly_functions(const Task& task);

}  // namespace tilewright
