// NumPy's .npy format: a magic string, a Python dictionary that describes the array, and its elements.
#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>
#include <filesystem>
#include <ranges>

#include "frontend/onnx/limits.h"
#include "frontend/onnx/model.h"
#include "frontend/tensors/file_contents.h"
#include "frontend/tensors/tensor_formats.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  std::string descr;
  DType type = DType::kFloat32;
  std::size_t item_bytes = 0;
  bool is_fortran_order = false;
  Dims dims;

  bool is_big_endian() const { return descr[0] == '>'; }
  bool is_unicode() const { return descr[1] == 'U'; }
};

[[noreturn]] void refuse(std::string cause, std::string fix = {}) {
  throw InputError({.cause = std::move(cause), .fix = std::move(fix)});
}

// NumPy's letter for the type. It knows those of the ml_dtypes package only as "void".
char kind_of(DType type) {
  constexpr std::string_view kLetters = "fiubV";
  return type == DType::kBFloat16 ? 'V' : kLetters[static_cast<std::size_t>(facts_of(type).kind)];
}

// What follows a key of the dictionary.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  const std::size_t value = dictionary.find_first_not_of(": ", colon);
  if (value == std::string_view::npos) refuse(concat("the array's header has no '", key, "'"));
  return dictionary.substr(value);
}

Dims numbers_in(std::string_view text) {
  Dims numbers;
  for (const char* next = text.begin(); next != text.end();) {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(next, text.end(), number);
    if (error == std::errc::result_out_of_range) refuse("the array's header is damaged");
    if (error == std::errc{}) numbers.push_back(number);
    next = std::max(end, next + 1);
  }
  return numbers;
}

void parse_descr(Header& header) {
  if (header.descr.contains('O')) {
    refuse("the array holds Python objects, which NumPy saves as a pickle", "save it as numbers, or with astype(str)");
  }
  const Dims width = numbers_in(header.descr);
  if (header.descr.size() >= 3 && width.size() == 1 && width[0] >= 0 && width[0] <= INT_MAX) {
    header.item_bytes = static_cast<std::size_t>(width[0]) * (header.is_unicode() ? 4 : 1);
    header.type = DType::kString;
    if (header.is_unicode() || header.descr[1] == 'S') return;
    for (std::int64_t number = 0; number < std::ssize(kTypeFacts); ++number) {
      header.type = element_type(number).value_or(DType::kString);
      // The one-byte opaque types all look alike.
      if (facts_of(header.type).kind == TypeKind::kOpaque) continue;
      if (kind_of(header.type) == header.descr[1] && bytes_of(header.type) == width[0]) return;
    }
  }
  refuse(concat("the array's type '", header.descr, "' is not supported"),
         "save it as plain numbers or strings, or as an ONNX .pb file");
}

// Leaves the elements in `bytes`.
Header take_header(std::string_view& bytes) {
  constexpr std::size_t kLengthOffset = 8;
  if (!bytes.starts_with(kMagic) || bytes.size() < kLengthOffset + 4) refuse("this is not a NumPy array");
  const std::size_t length_bytes = bytes[kMagic.size()] == 1 ? 2 : 4;
  std::size_t length = 0;
  std::memcpy(&length, &bytes[kLengthOffset], length_bytes);
  bytes.remove_prefix(kLengthOffset + length_bytes);
  if (length > bytes.size()) refuse("the file is truncated");
  const std::string_view dictionary = bytes.substr(0, length);
  bytes.remove_prefix(length);

  const std::string_view descr = value_of(dictionary, "descr");
  const std::string_view shape = value_of(dictionary, "shape");
  Header header{.descr = std::string(descr.substr(1, descr.find_first_of("'\"]", 1) - 1)),
                .is_fortran_order = value_of(dictionary, "fortran_order").starts_with("True"),
                .dims = numbers_in(shape.substr(0, shape.find(')')))};
  parse_descr(header);
  return header;
}

// Where the element at a row-major position is in column-major order.
std::int64_t column_major(std::int64_t position, const Dims& dims) {
  std::int64_t result = 0;
  for (const std::int64_t extent : dims | std::views::reverse) {
    result = result * extent + position % extent;
    position /= extent;
  }
  return result;
}

std::string decode_string(const Header& header, std::string item) {
  if (!header.is_unicode()) return item.substr(0, item.find_last_not_of('\0') + 1);
  std::u32string points(item.size() / 4, U'\0');
  std::memcpy(points.data(), item.data(), item.size());
  points.resize(points.find_last_not_of(U'\0') + 1);
  return std::filesystem::path(points).string();
}

Array decode_elements(const Header& header, std::string_view bytes) {
  check_tensor_size("the array", header.type, header.dims);
  const std::int64_t count = element_count(header.dims);
  if (header.item_bytes > 0 && bytes.size() / header.item_bytes < static_cast<std::size_t>(count)) {
    refuse(concat("the file is truncated: it holds ", bytes.size() / header.item_bytes, " of ", count, " elements"));
  }
  Array array(header.type, header.dims);
  const std::size_t word = header.type != DType::kString ? header.item_bytes : header.is_unicode() ? 4 : 1;
  if (header.type != DType::kString && !header.is_fortran_order && !header.is_big_endian()) {
    std::memcpy(array.bytes().data(), bytes.data(), array.bytes().size());
    return array;
  }
  for (std::int64_t position = 0; position < count; ++position) {
    const auto stored =
        static_cast<std::size_t>(header.is_fortran_order ? column_major(position, header.dims) : position);
    std::string item(bytes.substr(stored * header.item_bytes, header.item_bytes));
    for (std::size_t start = 0; header.is_big_endian() && start < item.size(); start += word) {
      std::ranges::reverse(std::span(item).subspan(start, word));
    }
    if (header.type == DType::kString) {
      array.elements<std::string>()[position] = decode_string(header, std::move(item));
    } else {
      std::memcpy(&array.bytes()[position * item.size()], item.data(), item.size());
    }
  }
  return array;
}

std::string encode_header(const std::string& descr, const Dims& dims) {
  constexpr std::int64_t kPreamble = 10;
  std::string dictionary = concat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (", join(dims, ", "),
                                  dims.size() == 1 ? ",)}" : ")}");
  dictionary.resize(round_up(kPreamble + std::ssize(dictionary) + 1, 64) - kPreamble, ' ');
  dictionary.back() = '\n';
  return concat(kMagic, '\1', '\0', static_cast<char>(dictionary.size() % 256),
                static_cast<char>(dictionary.size() / 256), dictionary);
}

std::string encode_strings(const Array& array) {
  std::vector<std::u32string> items;
  std::size_t width = 1;
  for (const std::string& text : array.elements<std::string>()) {
    items.push_back(std::filesystem::path(text).u32string());
    width = std::max(width, items.back().size());
  }
  std::string bytes = encode_header(concat("<U", width), array.dims());
  for (std::u32string& item : items) {
    item.resize(width);
    bytes.append(reinterpret_cast<const char*>(item.data()), width * 4);
  }
  return bytes;
}

}  // namespace

Array decode_npy(std::string_view bytes, const std::string& path) {
  try {
    const Header header = take_header(bytes);
    return with_plain_bools(decode_elements(header, bytes));
  } catch (const InputError& error) {
    throw located(error, path);
  } catch (const std::filesystem::filesystem_error&) {
    throw InputError({path, "a string of the array is not valid Unicode"});
  }
}

std::string encode_npy(const Array& array) {
  if (array.type() != DType::kString) {
    std::string bytes = encode_header(concat("<", kind_of(array.type()), bytes_of(array.type())), array.dims());
    return bytes.append(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
  }
  try {
    return encode_strings(array);
  } catch (const std::filesystem::filesystem_error&) {
    throw InputError({.cause = "a string is not UTF-8, so NumPy cannot hold it", .fix = "write a folder of .pb files"});
  }
}

}  // namespace tilewright::frontend
