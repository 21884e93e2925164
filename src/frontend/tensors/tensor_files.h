// Tensors in files: NumPy's .npz and .npy, ONNX's .pb, and folders in ONNX's test-data layout.
#pragma once

#include <string>
#include <vector>

#include "frontend/tensors/container_ports.h"
#include "support/named_arrays.h"

namespace tilewright {

struct Graph;

// `path` is a folder, or a .npz, .npy or .pb file. A .npy file's array has no name, nor have NumPy's arr_0, arr_1, ...
// The .pb file at the position of one of the `containers` gives its parts.
NamedArrays read_tensors(const std::string& path, const ContainerPorts& containers = {},
                         TensorRole role = TensorRole::kInput);

// Whether `path` ends in .npz or .npy, or is a pipe or a device.
bool is_tensor_file(const std::string& path);

// Writes a .npy file (of one array) if `path` ends so, a .npz file if it is another tensor file, and else a folder. A
// file appears whole or not at all.
void write_tensors(const std::string& path, const NamedArrays& arrays, const ContainerPorts& containers = {},
                   TensorRole role = TensorRole::kOutput);

// Gives each unnamed array the name at its position in `names`. Refuses a name that is not among them, listing those
// that are. Some of `names` may be left without an array.
NamedArrays match_names(NamedArrays arrays, const std::vector<std::string>& names,
                        TensorRole role = TensorRole::kInput);

// All named.
NamedArrays read_inputs(const std::string& path, const Graph& graph);

}  // namespace tilewright
