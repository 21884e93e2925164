#include "compiler/verify/data_sets.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "frontend/tensors/tensor_files.h"
#include "support/json.h"
#include "support/spelling.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

DataSet read_data_set(const std::string& folder, const LibraryInfo& model) {
  const ContainerPorts containers = containers_in(model.metadata);
  const NamedArrays expected = read_tensors(folder, containers, TensorRole::kOutput);
  if (expected.empty()) throw InputError({folder, "the folder holds no output_0.pb, so there is nothing to compare"});
  return {.name = fs::canonical(folder).filename(),
          .inputs = match_names(read_tensors(folder, containers), names_of(model.inputs)),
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

std::vector<DataSet> read_data_sets(const std::string& folder, const LibraryInfo& model,
                                    const CompilerOptions& options) {
  const bool shapes_are_chosen = !options.model.input_shapes.empty() || !options.model.dims.empty();
  std::vector<DataSet> sets;
  for (const std::string& set_folder : data_set_folders(folder)) {
    DataSet data = read_data_set(set_folder, model);
    if (shapes_are_chosen && !shapes_fit(data, model)) {
      options.on_note(concat(data.name, " is skipped: its shapes are not the ones given"));
    } else {
      sets.push_back(std::move(data));
    }
  }
  if (sets.empty())
    throw InputError(
        {folder, "no data set has the shapes given", say("leave out ", Term::kInputShapes, " and ", Term::kDims)});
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
    comparisons.push_back(compare(actual, expected, tolerance, data.excused_in(name)));
  }
  return comparisons;
}

}  // namespace tilewright
