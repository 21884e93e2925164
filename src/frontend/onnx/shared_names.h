// Exporters give one name to dimensions that can differ, such as the lengths of a question and of its context. So each
// use of a name starts as a size of its own, and two become one where an operator compares them. A survey finds those,
// so that the real import has the same symbol for them from the start, and a truthful model loses nothing.
#pragma once

#include <map>
#include <string>

#include "graph/builder.h"
#include "ir/rewrite.h"

namespace tilewright::frontend {

class SharedNames {
 public:
  // The size for the next use of a name. After `restart`, the uses must come in the same order again.
  Expr next_use(const std::string& name);
  void restart();

  // Unifies the uses that a requirement compares.
  void meet(const Expr& condition);
  // Likewise for a stage that looks elements up by their positions, as transformers' masks do with a Range.
  void meet_in_lookups(const GraphBuilder& builder, const Expr& body);
  void unify_all();
  bool are_all_unified() const;
  Exprs unified(const Exprs& sizes) const { return substitute(sizes, replacements_); }

 private:
  void meet_in_equality(const Expr& equality);
  void unify(const Exprs& uses);

  std::map<std::string, std::size_t> use_counts_;
  std::map<std::string, Exprs> uses_;  // By name. The first is the name itself.
  Bindings replacements_;              // For each use that was unified with an earlier one.
};

}  // namespace tilewright::frontend
