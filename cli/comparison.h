// Whether outputs are what they should be, and the folders of test data that say what they should be.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/options.h"
#include "compiler/library.h"

namespace tilewright {

// A float is right if |actual - expected| <= atol + rtol * |expected|. A NaN or an infinity must be matched exactly,
// and so must a value of any other type, except that an integer may be off by `atol` if that is given.
struct Tolerance {
  static constexpr double kDefaultRtol = 1e-3;
  static constexpr double kDefaultAtol = 1e-4;

  std::optional<double> rtol;
  std::optional<double> atol;
  // A limit on |actual - expected| / |expected| over the whole tensor. Given alone, it is the only limit on floats.
  std::optional<double> rel_l2;
};

struct Comparison {
  std::string name;
  std::string difference;  // For people. Empty if there is none beyond the tolerance.
  double rel_l2 = 0;       // This and the next are over the elements that are finite on both sides.
  double max_abs_error = 0;

  bool passed() const { return difference.empty(); }
};

// For each element, whether it need only agree in being a NaN or an infinity. Empty if all are judged.
using Excused = std::vector<bool>;

Comparison compare(const NamedArray& actual, const Array& expected, const Tolerance& tolerance,
                   const Excused& excused = {});

struct DataSet {
  std::string name;
  NamedArrays inputs;
  NamedArrays expected;
  std::map<std::string, Excused> excused;  // By output.
};

// The folders test_data_set_K of `folder`, in order, or `folder` itself if it is one data set. Never none.
std::vector<std::string> data_set_folders(const std::string& folder);

// Those data sets. If the options fix shapes, the sets with other shapes are skipped, with a note. Never none.
std::vector<DataSet> read_data_sets(const std::string& folder, const LibraryInfo& model, const SharedOptions& options);

// `given`, with its gaps filled from the data.json beside the data sets, unless it has a relative L2 limit.
Tolerance tolerance_for(const std::string& folder, const Tolerance& given);

// One for each expected output.
std::vector<Comparison> run_and_compare(const Library& library, const DataSet& data, const Tolerance& tolerance);

}  // namespace tilewright
