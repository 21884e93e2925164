// One tensor as the bytes of a file. Whatever is wrong with them is an InputError that names `path`.
#pragma once

#include <string>
#include <string_view>

#include "frontend/tensors/tensor_files.h"

namespace tilewright::frontend {

NamedArray decode_pb(std::string_view bytes, const std::string& path);
std::string encode_pb(const NamedArray& named);

Array decode_npy(std::string_view bytes, const std::string& path);
std::string encode_npy(const Array& array);

}  // namespace tilewright::frontend
