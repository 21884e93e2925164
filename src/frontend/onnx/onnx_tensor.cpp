// TensorProto, in all the ways in which it stores elements.
#include <onnx/onnx_pb.h>

#include <charconv>
#include <cstring>
#include <filesystem>

#include "frontend/onnx/limits.h"
#include "frontend/onnx/onnx_proto.h"
#include "frontend/tensors/file_contents.h"
#include "frontend/tensors/tensor_formats.h"
#include "support/arithmetic.h"
#include "support/elements.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

namespace fs = std::filesystem;

std::string describe(const onnx::TensorProto& tensor) {
  return tensor.name().empty() ? "the tensor" : concat("tensor '", tensor.name(), "'");
}

[[noreturn]] void refuse(const onnx::TensorProto& tensor, const std::string& cause, std::string fix = {}) {
  throw InputError({.cause = concat(describe(tensor), " ", cause), .fix = std::move(fix)});
}

Array unpacked(const Array& packed, const Dims& dims, std::size_t bits) {
  Array array(packed.type(), dims);
  const auto mask = static_cast<std::byte>((1U << bits) - 1);
  const std::span<std::byte> from = packed.bytes();
  for (std::size_t bit = 0; std::byte& element : array.bytes()) {
    element = from[bit / 8] >> bit % 8;
    if (bit % 8 + bits > 8) element |= from[bit / 8 + 1] << (8 - bit % 8);
    element &= mask;
    bit += bits;
  }
  return array;
}

std::string packed_bytes(const Array& array) {
  const std::span<std::byte> from = array.bytes();
  const std::size_t bits = packed_bits(array.type()).value_or(8);
  if (bits == 8) return {reinterpret_cast<const char*>(from.data()), from.size()};
  const auto mask = static_cast<std::byte>((1U << bits) - 1);
  std::string bytes((from.size() * bits + 7) / 8, '\0');
  const std::span<std::byte> to = std::as_writable_bytes(std::span(bytes));
  for (std::size_t bit = 0; const std::byte element : from) {
    to[bit / 8] |= (element & mask) << bit % 8;
    if (bit % 8 + bits > 8) to[bit / 8 + 1] |= (element & mask) >> (8 - bit % 8);
    bit += bits;
  }
  return bytes;
}

void check_stored(const onnx::TensorProto& tensor, std::int64_t held, std::int64_t needed, std::string_view unit) {
  if (held == needed) return;
  refuse(tensor, concat("holds ", held, " ", unit, ", but its shape [", join(tensor.dims(), ","), "] needs ", needed));
}

Array from_typed_field(const onnx::TensorProto& tensor, DType type, const Dims& dims) {
  const auto read = [&]<typename Field>(const Field& field) {
    check_stored(tensor, field.size(), element_count(dims), "values");
    Array array(type, dims);
    if constexpr (std::same_as<typename Field::value_type, std::string>) {
      std::ranges::copy(field, array.elements<std::string>().begin());
    } else {
      // A narrow element is in the low bytes of its field.
      std::byte* next = array.bytes().data();
      for (const auto value : field) {
        std::memcpy(next, &value, facts_of(type).bytes);
        next += bytes_of(type);
      }
    }
    return array;
  };
  switch (type) {
    case DType::kString:
      return read(tensor.string_data());
    case DType::kFloat32:
      return read(tensor.float_data());
    case DType::kFloat64:
      return read(tensor.double_data());
    case DType::kInt64:
      return read(tensor.int64_data());
    case DType::kUInt32:
    case DType::kUInt64:
      return read(tensor.uint64_data());
    default:
      return read(tensor.int32_data());
  }
}

Array take_stored(onnx::TensorProto& tensor, DType type, const Dims& dims, WeightFiles& weights) {
  if (type == DType::kString) return from_typed_field(tensor, type, dims);
  const std::int64_t bytes = element_count(dims) * bytes_of(type);
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL)
    return share_or_copy(type, dims, weights.find(tensor, bytes));
  if (!tensor.has_raw_data()) return from_typed_field(tensor, type, dims);
  check_stored(tensor, std::ssize(tensor.raw_data()), bytes, "bytes");
  const std::shared_ptr<std::string> raw(tensor.release_raw_data());
  return share_or_copy(type, dims, {raw, reinterpret_cast<std::byte*>(raw->data())});
}

std::string external_entry(const onnx::TensorProto& tensor, std::string_view key) {
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return {};
}

std::int64_t external_number(const onnx::TensorProto& tensor, std::string_view key, std::int64_t otherwise) {
  const std::string text = external_entry(tensor, key);
  if (text.empty()) return otherwise;
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < 0) {
    refuse(tensor, concat("has the external ", key, " '", text, "', which is no count of bytes"));
  }
  return number;
}

std::string locate_weights(const onnx::TensorProto& tensor, const fs::path& owner, const fs::path& folder) {
  const fs::path location = external_entry(tensor, "location");
  if (location.empty()) refuse(tensor, "is external, but names no file");
  if (location.is_absolute() || std::ranges::contains(location, fs::path(".."))) {
    refuse(tensor, concat("is in '", location.string(), "', which leads outside the model's folder"),
           "save the model again with its weights beside it");
  }
  if (owner.empty() && folder.empty()) {
    refuse(tensor, concat("is in the weights file '", location.string(), "', and a model given as bytes has no folder"),
           "give the folder of its weights with the bytes, or load the model from its file");
  }
  std::error_code ignored;
  const fs::path expected = (folder.empty() ? owner.parent_path() : folder) / location;
  // The model may be a symbolic link, with its weights beside the link (as in Hugging Face's cache) or its target.
  const fs::path resolved = folder.empty() ? fs::canonical(owner, ignored).parent_path() / location : expected;
  for (const fs::path& path : {expected, resolved}) {
    if (fs::exists(path, ignored)) return path;
  }
  refuse(tensor, concat("is in the weights file '", expected.string(), "', which is missing"),
         "copy or download that file into the model's folder");
}

}  // namespace

std::optional<int> packed_bits(DType type) {
  if (type == DType::kInt2 || type == DType::kUInt2) return 2;
  if (type == DType::kInt4 || type == DType::kUInt4 || type == DType::kFloat4E2M1) return 4;
  if (type == DType::kFloat6E2M3 || type == DType::kFloat6E3M2) return 6;
  return std::nullopt;
}

std::shared_ptr<std::byte> WeightFiles::find(const onnx::TensorProto& tensor, std::int64_t bytes) {
  if (const auto lent = lent_.find(external_entry(tensor, "location")); lent != lent_.end()) {
    check_stored(tensor, std::ssize(lent->second), bytes, "bytes");
    return {std::shared_ptr<void>(), reinterpret_cast<std::byte*>(const_cast<char*>(lent->second.data()))};
  }
  const std::string path = locate_weights(tensor, owner_, folder_);
  if (!files_.contains(path)) files_.emplace(path, map_file(path));
  const MappedFile& file = files_.at(path);
  const std::int64_t offset = external_number(tensor, "offset", 0);
  // Some writers give a length of zero to mean "as much as it takes".
  if (const std::int64_t length = external_number(tensor, "length", 0); length != 0)
    check_stored(tensor, length, bytes, "bytes");
  const std::uint64_t needed = static_cast<std::uint64_t>(offset) + static_cast<std::uint64_t>(bytes);
  if (file.text().starts_with("version https://git-lfs")) {
    refuse(tensor, concat("is in '", path, "', which is a Git LFS pointer"), "run `git lfs pull` in its repository");
  }
  if (needed > file.size) {
    refuse(tensor, concat("needs the weights file '", path, "' to have ", needed, " bytes, but it has ", file.size),
           "copy or download that file again");
  }
  return {file.data, file.data.get() + offset};
}

Names WeightFiles::paths() const {
  Names paths;
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

Array take_array(onnx::TensorProto& tensor, WeightFiles& weights) {
  const std::optional<DType> type = element_type(tensor.data_type());
  if (!type) refuse(tensor, concat("has the element type ", tensor.data_type(), ", which is unknown or complex"));
  const Dims dims(tensor.dims().begin(), tensor.dims().end());
  check_tensor_size(describe(tensor), *type, dims);
  if (const std::optional<int> bits = packed_bits(*type)) {
    // In a list of numbers, a 6-bit element has an entry to itself.
    const bool is_listed = !tensor.has_raw_data() && tensor.data_location() != onnx::TensorProto::EXTERNAL;
    if (*bits == 6 && is_listed) return from_typed_field(tensor, *type, dims);
    return unpacked(take_stored(tensor, *type, {ceil_div(element_count(dims) * *bits, 8)}, weights), dims, *bits);
  }
  return with_plain_bools(take_stored(tensor, *type, dims, weights));
}

Array take_array(onnx::SparseTensorProto& tensor, WeightFiles& weights) {
  const Array values = take_array(*tensor.mutable_values(), weights);
  const Dims dims(tensor.dims().begin(), tensor.dims().end());
  check_tensor_size(describe(tensor.values()), values.type(), dims);
  Array dense(values.type(), dims);
  if (values.size() == 0) return dense;

  // Each value has either a row-major position or one index for each axis.
  const Array indices = take_array(*tensor.mutable_indices(), weights);
  const Dims extents = indices.dims().size() == 1 ? Dims{dense.size()} : dims;
  if (values.type() == DType::kString || !is_integer(indices.type()) ||
      indices.size() != values.size() * std::ssize(extents)) {
    refuse(tensor.values(), "is sparse, and needs numeric values with one position each");
  }
  for (std::int64_t value = 0, next = 0; value < values.size(); ++value) {
    std::int64_t position = 0;
    for (const std::int64_t extent : extents) {
      const std::int64_t index = indices.integer_at(next++);
      if (index < 0 || index >= extent) refuse(tensor.values(), concat("has the index ", index, ", outside its shape"));
      position = position * extent + index;
    }
    copy_elements(values, value, dense, position, 1);
  }
  return dense;
}

NamedArray decode_pb(std::string_view bytes, const std::string& path) {
  onnx::TensorProto tensor;
  if (!tensor.ParseFromString(bytes) || !tensor.has_data_type()) {
    throw InputError({.where = path, .cause = "this is not an ONNX TensorProto, or it is truncated"});
  }
  try {
    WeightFiles weights(path);
    return {tensor.name(), take_array(tensor, weights)};
  } catch (const InputError& error) {
    throw located(error, path);
  }
}

void write_array(const Array& array, onnx::TensorProto& tensor) {
  tensor.set_data_type(static_cast<int>(array.type()));
  for (const std::int64_t extent : array.dims()) tensor.add_dims(extent);
  if (array.type() == DType::kString) {
    for (const std::string& text : array.elements<std::string>()) tensor.add_string_data(text);
  } else {
    tensor.set_raw_data(packed_bytes(array));
  }
}

std::string serialised(const google::protobuf::MessageLite& message, const std::string& name) {
  if (std::in_range<int>(message.ByteSizeLong())) return message.SerializeAsString();
  throw InputError(
      {.cause = concat("'", name, "' is past the 2 GiB that a .pb file can hold"), .fix = "write a .npz file"});
}

std::string encode_pb(const NamedArray& named) {
  onnx::TensorProto tensor;
  tensor.set_name(named.name);
  write_array(named.array, tensor);
  return serialised(tensor, named.name);
}

}  // namespace tilewright::frontend
