#include "frontend/onnx/foreign_files.h"

#include <unistd.h>

#include <array>
#include <optional>
#include <utility>

namespace tilewright::frontend {
namespace {

constexpr std::string_view kFromPyTorch =
    "load it in PyTorch and call torch.onnx.export(model, example_inputs, \"model.onnx\")";
constexpr std::string_view kFromKeras = "load it in Keras and call model.export(\"model.onnx\", format=\"onnx\")";
constexpr std::string_view kFromSavedModel = "python -m tf2onnx.convert --saved-model FOLDER --output model.onnx";
constexpr std::string_view kFromHuggingFace = "optimum-cli export onnx --model NAME_OR_FOLDER OUTPUT_FOLDER";

struct Format {
  std::size_t offset = 0;
  std::string_view magic;
  std::string_view extension;  // Where the bytes alone do not tell.
  std::string_view name;
  std::string_view fix;
  std::optional<Term> option;  // The one with which the fix ends.
};

constexpr auto kFormats = std::to_array<Format>({
    {0, "version https://git-lfs", "", "a Git LFS pointer",
     "get the model with `git lfs install && git lfs pull` in its repository"},
    {4, "TFL3", "", "a TFLite model", "python -m tf2onnx.convert --tflite MODEL.tflite --output model.onnx"},
    {4, "ORTM", "", "a model in ONNX Runtime's own format", "use the .onnx file that it was made from"},
    {0, "PK\x03\x04", ".keras", "a Keras model", kFromKeras},
    {0, "PK\x03\x04", ".npz", "a file of NumPy arrays", "give the model first, and the arrays with ", Term::kInputs},
    {0, "PK\x03\x04", ".zip", "a zip archive", "unpack it first"},
    {0, "PK\x03\x04", "", "a zip archive, as PyTorch saves", kFromPyTorch},
    {0, "\x80\x02", "", "a pickle, as PyTorch saves", kFromPyTorch},
    {0, "\x89HDF", "", "an HDF5 file, as Keras saves", kFromKeras},
    {0, "GGUF", "", "a GGUF model", kFromHuggingFace},
    {8, "{\"", "", "a safetensors file, which holds weights but no graph", kFromHuggingFace},
    {0, "\x1f\x8b", "", "a gzip archive", "unpack it first"},
    {0, "\x08\x01\x12", ".pb", "a TensorFlow SavedModel", kFromSavedModel},
    {0, "\n", ".pb", "a TensorFlow graph",
     "python -m tf2onnx.convert --graphdef MODEL.pb --inputs NAME:0 --outputs NAME:0 --output model.onnx"},
});

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

void refuse_folder(const std::string& path) {
  if (exists(path + "/saved_model.pb")) {
    throw InputError({path, "this is not an ONNX model, but a TensorFlow SavedModel", std::string(kFromSavedModel)});
  }
  if (exists(path + "/model.onnx")) throw InputError({path, "this is a folder", "name the model.onnx inside it"});
}

Problem why_not_a_model(const std::string& path, std::string_view contents) {
  constexpr std::string_view kFetchAgain = "export, copy or download it again";
  if (contents.empty()) return {path, "the file is empty", std::string(kFetchAgain)};
  for (const Format& format : kFormats) {
    if (contents.size() > format.offset && contents.substr(format.offset).starts_with(format.magic) &&
        path.ends_with(format.extension)) {
      return {path, say("this is not an ONNX model, but ", format.name),
              say(format.fix, format.option ? *format.option : Message())};
    }
  }
  if (const std::size_t first = contents.find_first_not_of(" \t\r\n\xef\xbb\xbf");
      first != std::string_view::npos && contents[first] == '<') {
    return {path, "this is not an ONNX model, but a web page or other text",
            "download the raw file, not the page that shows it"};
  }
  // Every model opens with the field that holds its IR version.
  if (contents.front() != '\x08') return {path, "this is not an ONNX model", ""};
  if (!std::in_range<int>(contents.size())) {
    return {path, "the file is past protobuf's limit of 2 GiB", "save the model with its weights as external data"};
  }
  return {path,
          "the model looks truncated or damaged: it does not parse to the end of its " +
              std::to_string(contents.size()) + " bytes",
          std::string(kFetchAgain)};
}

}  // namespace tilewright::frontend
