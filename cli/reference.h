// Judges built code against the reference interpreter, which runs the model as it was imported.
#pragma once

#include <optional>

#include "cli/comparison.h"
#include "cli/options.h"

namespace tilewright {

// The inputs, which are named, with the outputs that the interpreter gives for them.
DataSet reference_data_set(const SharedOptions& options, const NamedArrays& inputs);

// That data set for generated inputs, and then the same with zeros and ones, with sparse data and with an outlier.
// A variant that the model refuses is left out, with a note.
std::vector<DataSet> varied_data_sets(const SharedOptions& options, const NamedArrays& smooth);

struct Departure {
  Origin origin;
  Comparison comparison;
};

struct NodeComparison {
  std::int64_t tensor_count = 0;  // Those that were compared.
  std::optional<Departure> first_departure;
};

// Builds the model unfused, with every tensor that it names as an output, and compares them in the order of the nodes.
// The nodes inside an If, a Loop or a Scan count as that one node.
NodeComparison compare_nodes(const SharedOptions& options, const NamedArrays& inputs, const Tolerance& tolerance);

}  // namespace tilewright
