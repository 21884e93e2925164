// A rewrite is a change to the graph that a plan may make or leave out, at each site where it is possible. A rule
// decides for every site that the plan does not mention.
#pragma once

#include <compare>
#include <set>
#include <string>

namespace tilewright {

// Logs store all three, so their meanings may never change.
struct Rewrite {
  std::string name;    // As "fuse-epilogue".
  std::string site;    // Of the tensor that it concerns: see graph/rewrites/sites.h.
  std::string choice;  // "on" or "off", or for a layout its policy.

  auto operator<=>(const Rewrite&) const = default;
};

using Rewrites = std::set<Rewrite>;

}  // namespace tilewright
