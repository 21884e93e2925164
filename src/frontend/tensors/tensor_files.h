// Tensors in files: NumPy's .npz and .npy, ONNX's .pb, and folders in ONNX's test-data layout.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/named_arrays.h"

namespace tilewright {

// Which files of a folder are meant: input_K.pb or output_K.pb.
enum class TensorRole : std::uint8_t { kInput, kOutput };

// `path` is a folder, or a .npz, .npy or .pb file. A .npy file's array has no name, nor have NumPy's arr_0, arr_1, ...
NamedArrays read_tensors(const std::string& path, TensorRole role = TensorRole::kInput);

// Whether `path` ends in .npz or .npy, or is a pipe or a device.
bool is_tensor_file(const std::string& path);

// Writes a .npy file (of one array) if `path` ends so, a .npz file if it is another tensor file, and else a folder. A
// file appears whole or not at all.
void write_tensors(const std::string& path, const NamedArrays& arrays, TensorRole role = TensorRole::kOutput);

// Gives each unnamed array the name at its position in `names`. Refuses a name that is not among them, listing those
// that are. Some of `names` may be left without an array.
NamedArrays match_names(NamedArrays arrays, const std::vector<std::string>& names,
                        TensorRole role = TensorRole::kInput);

}  // namespace tilewright
