// What a command's MODEL argument becomes: schedules from the log, and a library to call.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "cli/options.h"
#include "compiler/library.h"
#include "compiler/resolve.h"

namespace tilewright {

// The log of --db. A missing one is empty, with a note unless it has the default name.
Log chosen_log(const SharedOptions& options);

std::string_view name_of(Coverage coverage);

// As "12 tasks: 10 tuned, 1 borrowed, 1 default".
std::string coverage_text(const Resolution& resolution);
void add_coverage_fields(nlohmann::ordered_json& json, const Resolution& resolution);

struct Subject {
  Library library;
  Target target;               // With the threads that the library runs on.
  std::optional<Model> model;  // If MODEL is an .onnx file.
};

// Loads a built library, or builds an .onnx file with the log's best schedules. See `with_repeating_draws`.
Subject open_subject(const SharedOptions& options, bool repeats_draws = false);

// --inputs, or else generated ones, with a note.
NamedArrays inputs_for(const Subject& subject, const SharedOptions& options);

// As "float32[1,1000]".
std::string type_text(const Array& array);

}  // namespace tilewright
