// The changes to signatures from ONNX 1.22, whose library is linked, to ONNX 1.24.
#include "frontend/onnx/signatures.h"

#include <map>

namespace tilewright::frontend {
namespace {

using enum DType;
using Types = std::set<DType>;

std::optional<Signature> new_operator(std::string_view op_type) {
  const auto real = [](std::string name) {
    return Signature::Input{std::move(name), "T", {kFloat16, kBFloat16, kFloat32, kFloat64}};
  };
  static const std::map<std::string_view, Signature> kSignatures{
      {"DequantizePacked", {{{"x", "", {kUInt8}}}}},
      {"Expm1", {{real("input")}}},
      {"GeGLU", {{real("A"), real("B")}, {2, 2}}},
      {"GroupedMatMul",
       {{real("input"), real("weights"), {"group_indices", "", {kInt32, kInt64}}, real("bias")}, {3, 4}}},
      {"Log1p", {{real("input")}}},
      {"LogCumSumExp", {{real("X")}}},
      {"Pack", {{{"X", "", {kUInt8}}}}},
      {"SwiGLU", {{real("A"), real("B")}, {2, 2}}},
      {"Unpack", {{{"X", "", {kUInt8, kUInt32}}, {"count", "", {kInt64}}}, {2, 2}}},
  };
  const auto found = kSignatures.find(op_type);
  return found == kSignatures.end() ? std::nullopt : std::optional(found->second);
}

struct TypeChange {
  std::string_view op_type;
  int opset;
  std::string_view type_parameter;
  Types added;
  Types removed;
};

const std::vector<TypeChange>& type_changes() {
  static const Types kSixBits{kFloat6E2M3, kFloat6E3M2};
  static const Types kNarrow{kBFloat16,   kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ,
                             kFloat8E8M0, kFloat6E2M3,   kFloat6E3M2,     kFloat4E2M1, kInt4,
                             kUInt4,      kInt2,         kUInt2};
  static const Types kWideIntegers{kInt32, kInt64, kUInt32, kUInt64};
  static const std::vector<TypeChange> kChanges{
      {"BitShift", 28, "T", {kInt8, kInt16, kInt32, kInt64}},
      {"Cast", 28, "T1", kSixBits},
      {"Celu", 28, "T", {kFloat16, kBFloat16, kFloat64}},
      {"Compress", 28, "T", {kBFloat16}},
      {"DequantizeLinear", 28, "T1", kSixBits},
      {"Einsum", 28, "T", {kBFloat16}},
      {"OneHot", 28, "T3", {kBFloat16}},
      {"Optional", 28, "V", kNarrow},
      {"OptionalGetElement", 28, "O", kNarrow},
      {"OptionalHasElement", 28, "O", kNarrow},
      {"QuantizeLinear", 28, "T3", kSixBits},
      {"ReduceLogSum", 28, "T", {}, kWideIntegers},
      {"ReduceLogSumExp", 28, "T", {}, kWideIntegers},
      {"ReverseSequence", 28, "T", {kBFloat16}},
      {"Unique", 28, "T", {kBFloat16}},
      {"GatherND", 29, "tensor(int64)", {kInt32}},
      {"ScatterND", 29, "tensor(int64)", {kInt32}},
  };
  return kChanges;
}

}  // namespace

std::optional<Signature> revised_signature(std::string_view op_type, int opset, std::optional<Signature> linked) {
  if (!linked) return new_operator(op_type);
  for (const TypeChange& change : type_changes()) {
    if (change.op_type != op_type || opset < change.opset) continue;
    for (Signature::Input& input : linked->inputs) {
      if (input.type_parameter != change.type_parameter) continue;
      input.types.insert_range(change.added);
      for (const DType type : change.removed) input.types.erase(type);
    }
  }
  if (op_type == "LinearAttention" && opset >= 29) linked->output_count.most = 3;
  return linked;
}

}  // namespace tilewright::frontend
