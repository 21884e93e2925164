// Says what a file is when it is not the ONNX model that it should be.
#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace tilewright::frontend {

// Throws InputError if `path` is a folder, with advice that fits what is in it.
void refuse_folder(const std::string& path);

Problem why_not_a_model(const std::string& path, std::string_view contents);

}  // namespace tilewright::frontend
