#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "frontend/onnx/model_nodes.h"
#include "support/error.h"
#include "support/files.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kWithWeightsFile = MODELS "/cases/rank9_attention";

ModelSource bytes_of(const fs::path& folder, std::string name, std::string weights_folder) {
  return ModelSource::from_bytes(std::string(map_file(folder / "model.onnx").text()), std::move(name),
                                 std::move(weights_folder));
}

std::string refusal(const ModelSource& source) {
  try {
    import_model(source);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(ModelSource, BytesGiveWhatTheirFileGives) {
  for (const fs::path folder : {MODELS "/cases/local_functions", kWithWeightsFile}) {
    const std::string file = folder / "model.onnx";
    const ModelSource bytes = bytes_of(folder, "no such file", folder);
    EXPECT_EQ(concat(import_model(bytes)), concat(import_model(file)));
    EXPECT_EQ(import_with_nodes(bytes).nodes.size(), import_with_nodes(file).nodes.size());
    EXPECT_EQ(summarise_model(bytes).node_count, summarise_model(file).node_count);
    EXPECT_EQ(model_hash(bytes), model_hash(file));
  }
}

TEST(ModelSource, TheNameOfBytesIsNoPath) {
  // As paths, these would be a folder and another model.
  for (const char* name : {kWithWeightsFile, MODELS "/bad/truncated/model.onnx"}) {
    const ModelSource bytes = bytes_of(MODELS "/cases/local_functions", name, "");
    EXPECT_EQ(refusal(bytes), "accepted");
    EXPECT_THAT(model_files(bytes), ElementsAre());
  }
}

TEST(ModelSource, ExternalWeightsOfBytesNeedAFolder) {
  const std::string folder = kWithWeightsFile;
  EXPECT_THAT(model_files(bytes_of(folder, "m", folder)), ElementsAre(folder + "/weights.bin"));
  const std::string message = refusal(bytes_of(folder, folder + "/model.onnx", ""));
  EXPECT_THAT(message, HasSubstr("'weights.bin', and a model given as bytes has no folder"));
  EXPECT_THAT(message, HasSubstr("fix: give the folder of its weights"));
}

TEST(ModelSource, BadBytesGetTheDiagnosisOfTheirFile) {
  int count = 0;
  for (const fs::path& folder : fs::directory_iterator(MODELS "/bad")) {
    if (!fs::is_directory(folder)) continue;
    const std::string file = folder / "model.onnx";
    EXPECT_NE(refusal(file), "accepted") << file;
    EXPECT_EQ(refusal(bytes_of(folder, file, folder)), refusal(file));
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace tilewright
