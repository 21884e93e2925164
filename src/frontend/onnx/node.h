// A node as its operator's lowering sees it: inputs, attributes, opset, and ways to add steps and to fail.
//
// The importer has checked the number and types of the inputs against ONNX's schema, if there is one. Afterwards it
// refuses any attribute or input that the lowering did not read. An InputError with no `where` is given the node's.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/onnx/cases.h"
#include "frontend/onnx/model.h"
#include "graph/builder.h"
#include "support/error.h"

namespace tilewright {

// As its type, for messages.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tilewright

namespace tilewright::frontend {

using Tensors = std::vector<Tensor>;

// A sequence, an optional, a map, or a value of any rank. Only their own operators look inside.
struct Container;

// What a name of the model stands for. The first alternative is an input or output that was left out.
using Value = std::variant<std::monostate, Tensor, std::shared_ptr<const Container>>;

struct Values : std::vector<Value> {
  using vector::vector;
  // NOLINTBEGIN(google-explicit-constructor): most lowerings just return their tensors.
  Values(Tensor tensor) : vector{Value(std::move(tensor))} {}
  Values(const Tensors& tensors) : vector(tensors.begin(), tensors.end()) {}
  // NOLINTEND(google-explicit-constructor)
};

class Importer;
struct Scope;

class Node {
 public:
  Node(Importer& importer, const Scope& scope, const NodeDef& definition, int opset, Values inputs);

  const std::string& op_type() const { return definition_.op_type; }
  int opset() const { return opset_; }  // Of the node's own domain.
  GraphBuilder& builder() const;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int position) const;
  const Values& values() const;
  Value value(int position) const;  // It may have been left out.
  // These fail for a container, and the first two also for an input that was left out.
  const Tensor& input(int position) const;
  Tensors inputs(int first = 0) const;
  std::optional<Tensor> optional_input(int position) const;
  // Fails for a rank outside [least, most].
  const Tensor& input_of_rank(int position, int least, int most) const;
  const Tensor& input_of_rank(int position, int rank) const { return input_of_rank(position, rank, rank); }
  static constexpr int kAnyRank = std::numeric_limits<int>::max();

  // A lowering may return more outputs than the node has.
  int output_count() const { return static_cast<int>(definition_.outputs.size()); }
  bool has_output(int position) const;

  bool has_attribute(std::string_view name) const { return definition_.attributes.contains(name); }
  // With no default, a missing attribute fails.
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
  float real(std::string_view name, std::optional<float> otherwise = {}) const;
  std::string text(std::string_view name, std::optional<std::string> otherwise = {}) const;
  // One of `choices`, the first being the default.
  std::string choice(std::string_view name, const std::vector<std::string_view>& choices) const;
  DType element_type(std::string_view name, std::optional<DType> otherwise = {}) const;
  // An axis of a tensor of this rank, counted from the front.
  int axis(std::string_view name, int rank, std::optional<std::int64_t> otherwise = {}) const;
  // A missing list is empty.
  Dims integers(std::string_view name) const;
  std::vector<float> reals(std::string_view name) const;
  Names texts(std::string_view name) const;
  const Array& array(std::string_view name) const;
  const GraphDef& graph(std::string_view name) const;
  // For an attribute or an input that cannot change the result.
  void ignore(std::string_view name) const { read_.emplace(name); }
  void ignore_input(int position) const { read_inputs_.insert(position); }
  void refuse_what_is_unread() const;

  // See Importer::widened and Importer::rounded.
  Tensor widened(const Tensor& x) const;
  Tensor rounded(const Tensor& x, DType type) const;

  // GraphBuilder::compute, within the limit on a tensor's size.
  Tensor compute(const Shape& shape, const std::function<Expr(const Exprs&)>& element) const;

  // Lowers another operator of the default domain, as the newest opset defines it. Its steps count as this node's.
  Values call(std::string op_type, Values inputs, Attributes attributes = {}, int output_count = 1) const;
  // The same, for one tensor.
  Tensor apply(std::string op_type, Values inputs, Attributes attributes = {}) const;

  // Adds a subgraph's steps to the open block, and gives its outputs. It sees the names that this node sees. The same
  // subgraph may be imported any number of times.
  Values import_graph(const GraphDef& graph, const Values& inputs) const;
  // An If was lowered without one branch, because that one could not be lowered.
  void report_dead_end(const InputError& error) const;
  // Whether its inputs, and what its subgraphs read, follow from constants and sizes alone.
  bool reads_no_data() const;

  // The case that is being lowered. If there are several and none is assumed yet, this throws the split.
  std::size_t choose(const CaseSplit& split) const;
  // Whether the condition of a case is assumed here.
  bool assumes(const Expr& condition) const;
  // False once the import has spent too long on lowerings that it may discard.
  bool may_speculate() const;
  std::int64_t nodes_lowered() const;  // By the whole import so far.

  template <typename... Parts>
  [[noreturn]] void fail(const Parts&... cause) const {
    fail_with_fix(say(cause...), {});
  }
  [[noreturn]] void fail_with_fix(Message cause, Message fix) const;

  // Fails now if the condition is false whatever the sizes and the data, and else checks it at run time.
  template <typename... Parts>
  void require(const Expr& condition, const Parts&... cause) const {
    if (!condition.is(1)) add_requirement(condition, say(cause...), false);
  }
  // Ends the runs that take a case which could not be compiled. A build warns of it.
  void rule_out(const Case& dead_end, const Problem& why) const;

 private:
  template <typename T>
  const T* find(std::string_view name, bool is_required) const;
  void add_requirement(const Expr& condition, const Message& cause, bool guards_dead_end) const;

  Importer& importer_;
  const Scope& scope_;
  const NodeDef& definition_;
  int opset_;
  Values inputs_;
  mutable std::set<std::string, std::less<>> read_;
  mutable std::set<int> read_inputs_;
};

// An axis that may count from the back, counted from the front.
int normalised_axis(const Node& node, std::int64_t axis, int rank);

}  // namespace tilewright::frontend
