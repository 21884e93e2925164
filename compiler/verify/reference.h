// Judges built code against the reference interpreter, which runs the model as it was imported.
#pragma once

#include "compiler/compilation.h"
#include "compiler/verify/data_sets.h"

namespace tilewright {

// The inputs, which are named, with the outputs that the interpreter gives for them.
DataSet reference_data_set(const Model& model, const NamedArrays& inputs);

// That data set for generated inputs, and then the same with zeros and ones, with sparse data and with an outlier.
// A variant that the model refuses is left out, with a note.
std::vector<DataSet> varied_data_sets(const Model& model, const NamedArrays& smooth, const CompilerOptions& options);

// Builds the model unfused, with every tensor that it names as an output, and compares them in the order of the nodes.
// The nodes inside an If, a Loop or a Scan count as that one node.
NodeComparison compare_nodes(Compilation& compilation, const NamedArrays& inputs, const Tolerance& tolerance);

}  // namespace tilewright
