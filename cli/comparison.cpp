#include "cli/comparison.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "cli/output.h"
#include "cli/subject.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

// Wide enough to hold every int64 and uint64.
long double number_at(const Array& array, std::int64_t position) {
  if (is_float(array.type())) return array.real_at(position);
  const std::int64_t bits = array.integer_at(position);
  if (array.type() == DType::kUInt64) return static_cast<std::uint64_t>(bits);
  return bits;
}

std::string element_text(const Array& array, std::int64_t position) {
  if (array.type() == DType::kString) return concat("'", array.elements<std::string>()[position], "'");
  return concat(std::setprecision(is_float(array.type()) ? 8 : 20), number_at(array, position));
}

std::string index_text(const Dims& dims, std::int64_t position) {
  Dims index(dims.size());
  for (std::size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) index[axis] = position % dims[axis];
  return concat("[", join(index, ","), "]");
}

struct ElementLimit {
  double relative = 0;
  double absolute = 0;
};

ElementLimit element_limit(DType type, const Tolerance& tolerance) {
  if (!is_float(type)) return {.absolute = is_integer(type) ? tolerance.atol.value_or(0) : 0};
  if (tolerance.rel_l2 && !tolerance.rtol && !tolerance.atol) return {.absolute = INFINITY};
  // The usual default is less than two steps of a 16-bit float.
  const double rtol = !is_half(type) ? Tolerance::kDefaultRtol : type == DType::kFloat16 ? 0x1p-9 : 0x1p-6;
  return {tolerance.rtol.value_or(rtol), tolerance.atol.value_or(Tolerance::kDefaultAtol)};
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

DataSet read_data_set(const std::string& folder, const LibraryInfo& model) {
  const NamedArrays expected = read_tensors(folder, TensorRole::kOutput);
  if (expected.empty()) throw InputError({folder, "the folder holds no output_0.pb, so there is nothing to compare"});
  return {.name = fs::canonical(folder).filename(),
          .inputs = match_names(read_tensors(folder), names_of(model.inputs)),
          .expected = match_names(expected, names_of(model.outputs), TensorRole::kOutput)};
}

bool shapes_fit(const DataSet& data, const LibraryInfo& model) {
  return std::ranges::all_of(data.inputs, [&](const NamedArray& input) {
    const Shape& shape = std::ranges::find(model.inputs, input.name, &Port::name)->type.shape;
    return std::ranges::equal(shape, input.array.dims(), [](const Expr& extent, std::int64_t actual) {
      return extent.as_integer().value_or(actual) == actual;
    });
  });
}

}  // namespace

Comparison compare(const NamedArray& actual, const Array& expected, const Tolerance& tolerance,
                   const Excused& excused) {
  const auto& [name, array] = actual;
  if (array.type() != expected.type() || array.dims() != expected.dims()) {
    return {name, concat("is ", type_text(array), ", expected ", type_text(expected)), NAN, NAN};
  }
  Comparison result{name};
  const ElementLimit limit = element_limit(array.type(), tolerance);
  long double squared_error = 0;
  long double squared_norm = 0;
  const auto matches = [&](std::int64_t position) {
    if (array.type() == DType::kString) {
      return array.elements<std::string>()[position] == expected.elements<std::string>()[position];
    }
    const long double got = number_at(array, position);
    const long double wanted = number_at(expected, position);
    if (!std::isfinite(got) || !std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
    if (!excused.empty() && excused[position]) return true;
    const long double error = std::abs(got - wanted);
    squared_error += error * error;
    squared_norm += wanted * wanted;
    result.max_abs_error = std::max(result.max_abs_error, static_cast<double>(error));
    return error <= limit.absolute + limit.relative * std::abs(wanted);
  };

  const std::int64_t size = array.size();
  std::int64_t wrong = 0;
  std::int64_t first = 0;
  for (std::int64_t position = 0; position < size; ++position) {
    if (!matches(position) && wrong++ == 0) first = position;
  }
  result.rel_l2 = squared_error == 0 ? 0 : static_cast<double>(std::sqrt(squared_error / squared_norm));
  if (wrong > 0) {
    result.difference = concat(wrong, " of ", size, " elements differ; ", index_text(array.dims(), first), " is ",
                               element_text(array, first), ", expected ", element_text(expected, first));
  } else if (is_float(array.type()) && tolerance.rel_l2 && result.rel_l2 > *tolerance.rel_l2) {
    result.difference = concat("the relative L2 error is above ", *tolerance.rel_l2);
  }
  return result;
}

std::vector<std::string> data_set_folders(const std::string& folder) {
  constexpr const char* kFix = "give a folder that holds test_data_set_0/input_0.pb and output_0.pb";
  if (!fs::is_directory(folder)) throw InputError({folder, "there is no such folder of test data", kFix});
  std::vector<std::string> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory() && entry.path().filename().string().starts_with("test_data_set_")) {
      folders.push_back(entry.path());
    }
  }
  std::ranges::sort(folders, {}, [](const std::string& path) { return std::pair(path.size(), path); });
  if (!folders.empty()) return folders;
  if (fs::exists(fs::path(folder) / "output_0.pb")) return {folder};
  throw InputError({folder, "the folder holds no expected outputs", kFix});
}

std::vector<DataSet> read_data_sets(const std::string& folder, const LibraryInfo& model, const SharedOptions& options) {
  const bool shapes_are_chosen = !options.input_shapes.empty() || !options.dims.empty();
  std::vector<DataSet> sets;
  for (const std::string& set_folder : data_set_folders(folder)) {
    DataSet data = read_data_set(set_folder, model);
    if (shapes_are_chosen && !shapes_fit(data, model)) {
      note(concat(data.name, " is skipped: its shapes are not the ones given"));
    } else {
      sets.push_back(std::move(data));
    }
  }
  if (sets.empty())
    throw InputError({folder, "no data set has the shapes given", "leave out --input-shapes and --dim"});
  return sets;
}

Tolerance tolerance_for(const std::string& folder, const Tolerance& given) {
  fs::path path = fs::path(folder) / "data.json";
  if (fs::exists(fs::path(folder) / "output_0.pb") && !fs::exists(path)) path = fs::path(folder) / ".." / "data.json";
  if (given.rel_l2 || !fs::exists(path)) return given;
  const auto json = nlohmann::ordered_json::parse(std::ifstream(path), refuse_deep_json(path), false);
  if (!json.is_object()) throw InputError({path, "this is not a JSON object", R"(write {"rtol": 1e-3, "atol": 1e-4})"});
  const auto stored = [&](const char* key) -> std::optional<double> {
    return json.contains(key) ? std::optional(parse_amount(json[key].dump(), concat(path.string(), ": ", key)))
                              : std::nullopt;
  };
  return {given.rtol ? given.rtol : stored("rtol"), given.atol ? given.atol : stored("atol")};
}

std::vector<Comparison> run_and_compare(const Library& library, const DataSet& data, const Tolerance& tolerance) {
  const NamedArrays outputs = library.run(data.inputs);
  std::vector<Comparison> comparisons;
  for (const auto& [name, expected] : data.expected) {
    const NamedArray& actual = *std::ranges::find(outputs, name, &NamedArray::name);
    comparisons.push_back(
        compare(actual, expected, tolerance, data.excused.contains(name) ? data.excused.at(name) : Excused{}));
  }
  return comparisons;
}

}  // namespace tilewright
