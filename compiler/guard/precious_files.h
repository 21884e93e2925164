// Recognises the files that no output may replace, whether or not the command reads them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tilewright {

enum class FileKind : std::uint8_t {
  kOrdinary,
  kModel,
  kWeights,
  kDatabase,
  kExportedLog,
  kHistory,
  kHandWrittenSource,
  kTestData,
};

struct PreciousFile {
  FileKind kind = FileKind::kOrdinary;
  std::string description;  // As "an ONNX model".
};

// Nothing for a file that is missing, empty, or of none of these kinds.
std::optional<PreciousFile> as_precious(const std::filesystem::path& given);

}  // namespace tilewright
