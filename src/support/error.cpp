#include "support/error.h"

#include "support/text.h"

namespace tilewright {
namespace {

std::string describe(const Problem& problem) {
  return concat(problem.where, problem.where.empty() ? "" : ": ", problem.cause,
                problem.fix.empty() ? "" : "\nfix: ", problem.fix);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

InputError::InputError(Problem problem) : std::runtime_error(describe(problem)), problem_(std::move(problem)) {}

InternalError::InternalError(std::string_view what, std::source_location at)
    : std::logic_error(concat(what, " (", base_name(at.file_name()), ":", at.line(), ")")) {}

}  // namespace tilewright
