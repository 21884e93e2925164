#include "runtime/core/bytecode.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime/core/run_error.h"

namespace tilewright::bytecode {
namespace {

template <typename T>
concept Scalar = std::is_scalar_v<T>;

template <typename T>
concept Record = requires(T record) { record.fields(); };

template <typename T>
concept List = requires(T list) { list.resize(0); };

// A Program starts with the length of its name, which is never this.
constexpr std::uint32_t kStartOfVariants = 0;

// Numbers are written as they lie in memory, since every target is little-endian.
struct Encoder {
  std::string bytes;

  void put(const Scalar auto& number) { bytes.append(reinterpret_cast<const char*>(&number), sizeof number); }

  void put(const Record auto& record) {
    std::apply([&](const auto&... fields) { (put(fields), ...); }, record.fields());
  }

  void put(const List auto& list) {
    put(static_cast<std::uint32_t>(list.size()));
    for (const auto& item : list) put(item);
  }

  template <typename Second>
  void put(const std::pair<std::string, Second>& pair) {
    put(pair.first);
    put(pair.second);
  }

  void put(const Instruction& instruction) {
    put(static_cast<std::uint8_t>(instruction.index()));
    std::visit([&](const auto& alternative) { put(alternative); }, instruction);
  }
};

struct Decoder {
  const std::byte* next;

  void get(Scalar auto& number) {
    std::memcpy(&number, next, sizeof number);
    next += sizeof number;
  }

  void get(Record auto& record) {
    std::apply([&](auto&... fields) { (get(fields), ...); }, record.fields());
  }

  void get(std::string& text) {
    std::uint32_t size = 0;
    get(size);
    text.assign(reinterpret_cast<const char*>(std::exchange(next, next + size)), size);
  }

  void get(List auto& list) {
    std::uint32_t size = 0;
    get(size);
    list.resize(size);
    for (auto& item : list) get(item);
  }

  template <typename Second>
  void get(std::pair<std::string, Second>& pair) {
    get(pair.first);
    get(pair.second);
  }

  void get(Instruction& instruction) {
    std::uint8_t index = 0;
    get(index);
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      ((index == Index ? get(instruction.emplace<Index>()) : void()), ...);
    }(std::make_index_sequence<std::variant_size_v<Instruction>>());
  }
};

}  // namespace

std::string type_text(const Port& port, DType type) {
  std::string text = message(name_of(type), "[");
  for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
    if (axis > 0) text += ',';
    const std::string& name = port.dim_names[axis];
    text += port.shape[axis] >= 0 ? message(port.shape[axis]) : name.empty() ? "?" : name;
  }
  return text + "]";
}

std::vector<std::string_view> routine_calls(const Program& program) {
  std::vector<std::string_view> names;
  for (const Instruction& instruction : program.body) {
    if (const auto* call = std::get_if<RunRoutine>(&instruction)) names.emplace_back(call->routine);
  }
  return names;
}

std::string encode(const Program& program) {
  Encoder encoder;
  encoder.put(program);
  return std::move(encoder.bytes);
}

Program decode(const std::byte* encoded) {
  Program program;
  Decoder{encoded}.get(program);
  return program;
}

Program program_of(const Variant& variant) {
  return decode(reinterpret_cast<const std::byte*>(variant.program.data()));
}

std::string encode(const std::vector<Variant>& variants) {
  Encoder encoder;
  encoder.put(kStartOfVariants);
  encoder.put(variants);
  return std::move(encoder.bytes);
}

std::vector<Variant> decode_variants(const std::byte* encoded) {
  Decoder decoder{encoded};
  std::uint32_t start = 0;
  decoder.get(start);
  std::vector<Variant> variants;
  if (start == kStartOfVariants) decoder.get(variants);
  return variants;
}

}  // namespace tilewright::bytecode
