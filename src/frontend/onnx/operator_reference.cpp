// The text of docs/operators.md, made from the table of operators.
#include <map>
#include <set>

#include "frontend/onnx/import.h"
#include "frontend/onnx/limits.h"
#include "frontend/onnx/schemas.h"
#include "frontend/operators/table.h"

namespace tilewright {
namespace {

struct Domain {
  frontend::Names lowered;
  frontend::Names expanded;
  frontend::Names unsupported;
};

std::map<std::string, Domain> domains() {
  std::map<std::string, Domain> found;
  for (const auto& [key, op] : frontend::operator_table().operators()) found[key.first].lowered.push_back(key.second);
  for (const auto& [domain, op_type] : frontend::standard_operators()) {
    if (frontend::operator_table().find(domain, op_type) != nullptr) continue;
    (frontend::has_function_body(domain, op_type) ? found[domain].expanded : found[domain].unsupported)
        .push_back(op_type);
  }
  return found;
}

std::string row(std::string_view heading, const frontend::Names& operators) {
  return operators.empty() ? "" : concat("| ", heading, " | ", join(operators, ", "), " |\n");
}

}  // namespace

std::string operator_reference() {
  std::string text;
  for (const auto& [name, domain] : domains()) {
    const std::optional<int> newest = frontend::newest_opset(name);
    text +=
        concat("### ", name.empty() ? "ai.onnx" : name, newest ? concat(", up to opset ", *newest) : "",
               "\n\n| Support | Operators |\n| --- | --- |\n", row("Lowered directly", domain.lowered),
               row("Through ONNX's function body", domain.expanded), row("Not supported", domain.unsupported), "\n");
  }
  return concat(text, "### Limits\n\n| What | Limit |\n| --- | --- |\n", "| One tensor | ",
                frontend::kMostTensorBytes >> 30, " GiB |\n", "| Nodes, with functions expanded | ",
                frontend::kMostNodes, " |\n", "| Nesting of subgraphs and function calls | ", frontend::kDeepestNesting,
                " |\n", "| Numbers in a shape, or in a list of axes, pads or splits | ", frontend::kLongestList,
                " |\n");
}

}  // namespace tilewright
