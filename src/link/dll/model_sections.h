// Carries a model from its ELF object into a DLL, and finds it there again. Kernels and bytecode are the same bytes on
// Linux and Windows, so only the container differs.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "link/dll/coff_object.h"
#include "link/model_object.h"

namespace tilewright {

// `object` is that of a CompiledModel for x86-64. It must last as long as `coff`.
void copy_model(std::span<const std::byte> object, CoffObject& coff);

// Empty for a DLL that is damaged, or is not a model.
std::optional<ModelSections> find_dll_sections(std::span<const std::byte> dll);

}  // namespace tilewright
