// One tensor as the bytes of a file. Whatever is wrong with them is an InputError that names `path`.
#pragma once

#include <string>
#include <string_view>

#include "frontend/tensors/tensor_files.h"

namespace tilewright::frontend {

NamedArray decode_pb(std::string_view bytes, const std::string& path);
std::string encode_pb(const NamedArray& named);

// A sequence, an optional or a map, as its one or two parts.
NamedArrays decode_container_pb(const ContainerPort& port, std::string_view bytes, const std::string& path);
std::string encode_container_pb(const ContainerPort& port, const Array& first, const Array& second);

Array decode_npy(std::string_view bytes, const std::string& path);
std::string encode_npy(const Array& array);

}  // namespace tilewright::frontend
