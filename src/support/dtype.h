// Element types. Header-only and free of streams, because built libraries use it too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tilewright {

// The values are those of ONNX's TensorProto.DataType.
enum class DType : std::uint8_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};

// Kernels can only move and reinterpret kOpaque elements. A string is a 64-bit handle, and a type narrower than a
// byte takes the low bits of a whole one.
enum class TypeKind : std::uint8_t { kFloat, kSigned, kUnsigned, kBool, kOpaque };

struct TypeFacts {
  std::string_view name;
  std::size_t bytes = 0;
  TypeKind kind = TypeKind::kOpaque;
};

inline constexpr std::array<TypeFacts, 29> kTypeFacts{{
    {},
    {"float32", 4, TypeKind::kFloat},
    {"uint8", 1, TypeKind::kUnsigned},
    {"int8", 1, TypeKind::kSigned},
    {"uint16", 2, TypeKind::kUnsigned},
    {"int16", 2, TypeKind::kSigned},
    {"int32", 4, TypeKind::kSigned},
    {"int64", 8, TypeKind::kSigned},
    {"string", 8},
    {"bool", 1, TypeKind::kBool},
    {"float16", 2, TypeKind::kFloat},
    {"float64", 8, TypeKind::kFloat},
    {"uint32", 4, TypeKind::kUnsigned},
    {"uint64", 8, TypeKind::kUnsigned},
    {},
    {},
    {"bfloat16", 2, TypeKind::kFloat},
    {"float8e4m3fn", 1},
    {"float8e4m3fnuz", 1},
    {"float8e5m2", 1},
    {"float8e5m2fnuz", 1},
    {"uint4", 1},
    {"int4", 1},
    {"float4e2m1", 1},
    {"float8e8m0", 1},
    {"uint2", 1},
    {"int2", 1},
    {"float6e2m3", 1},
    {"float6e3m2", 1},
}};

constexpr const TypeFacts& facts_of(DType type) { return kTypeFacts[static_cast<std::size_t>(type)]; }
constexpr std::string_view name_of(DType type) { return facts_of(type).name; }
constexpr std::int64_t bytes_of(DType type) { return static_cast<std::int64_t>(facts_of(type).bytes); }
constexpr bool is_float(DType type) { return facts_of(type).kind == TypeKind::kFloat; }
constexpr bool is_half(DType type) { return is_float(type) && bytes_of(type) == 2; }
constexpr bool is_signed(DType type) { return facts_of(type).kind == TypeKind::kSigned; }
constexpr bool is_integer(DType type) { return is_signed(type) || facts_of(type).kind == TypeKind::kUnsigned; }

}  // namespace tilewright
