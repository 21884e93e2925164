// Inputs with the outputs that they should give, and the folders of test data that hold them.
#pragma once

#include <map>

#include "measure/compare/comparison.h"
#include "measure/library.h"
#include "tilewright/options.h"

namespace tilewright {

struct DataSet {
  std::string name;
  NamedArrays inputs;
  NamedArrays expected;
  std::map<std::string, Excused> excused;  // By output.

  Excused excused_in(const std::string& output) const {
    return excused.contains(output) ? excused.at(output) : Excused{};
  }
};

// The folders test_data_set_K of `folder`, in order, or `folder` itself if it is one data set. Never none.
std::vector<std::string> data_set_folders(const std::string& folder);

// Those data sets. If the options fix shapes, the sets with other shapes are skipped, with a note. Never none.
std::vector<DataSet> read_data_sets(const std::string& folder, const LibraryInfo& model,
                                    const CompilerOptions& options);

// `given`, with its gaps filled from the data.json beside the data sets, unless it has a relative L2 limit.
Tolerance tolerance_for(const std::string& folder, const Tolerance& given);

// One for each expected output.
std::vector<Comparison> run_and_compare(const Library& library, const DataSet& data, const Tolerance& tolerance);

}  // namespace tilewright
