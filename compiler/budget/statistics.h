// Calibrates the layers that might compute in 8 bits.
#pragma once

#include <set>
#include <span>

#include "compiler/testbed.h"
#include "graph/narrow/narrow.h"
#include "support/named_arrays.h"

namespace tilewright {

// More digits would only make logs longer.
std::vector<float> to_three_digits(std::vector<float> values);

// By site, for those of `sites` that are in the main block and have weights. The numbers have three digits.
std::map<std::string, ChannelStatistics> channel_statistics(Graph graph, const std::set<std::string>& sites,
                                                            const std::vector<SizeValues>& typical,
                                                            std::span<const NamedArrays> samples,
                                                            const Testbed& testbed);

}  // namespace tilewright
