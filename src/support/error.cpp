#include "support/error.h"

namespace tilewright {
namespace {

Message describe(const Problem& problem) {
  return say(problem.where, problem.where.empty() ? "" : ": ", problem.cause,
             problem.fix.empty() ? "" : "\nfix: ", problem.fix);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

std::string field_wording(Term term) {
  switch (term) {
    case Term::kInputShapes:
      return "input_shapes";
    case Term::kDims:
      return "dims";
    case Term::kOptDims:
      return "opt_dims";
    case Term::kOptShapes:
      return "opt_shapes";
    case Term::kInputs:
      return "inputs";
    case Term::kFreezeInitializers:
      return "freeze_initializers";
    case Term::kNoGraphPasses:
      return "no_graph_passes";
    case Term::kExact:
      return "exact";
    case Term::kLog:
      return "log";
    case Term::kTarget:
      return "target";
    case Term::kWorker:
      return "workers";
    case Term::kWorkerCopies:
      return "worker_copies";
    case Term::kWorkerWait:
      return "worker_wait";
    case Term::kTrials:
      return "trials";
    case Term::kTimeout:
      return "timeout";
    case Term::kName:
      return "name";
    case Term::kTestData:
      return "test_data";
    case Term::kCalibrate:
      return "calibrate";
    case Term::kMaxError:
      return "budget.limit";
    case Term::kMetric:
      return "budget.metric";
    case Term::kMetricCommand:
      return "budget.command";
    case Term::kScales:
      return "scales";
    case Term::kPercentile:
      return "percentile";
    case Term::kRequantise:
      return "requantise";
    case Term::kDeniedOperators:
      return "denied_operators";
    case Term::kDeniedNodes:
      return "denied_nodes";
    case Term::kAllowedOperators:
      return "allowed_operators";
    case Term::kAllowedNodes:
      return "allowed_nodes";
    case Term::kHostSpeed:
      return "host_speed";
    case Term::kAcceptBuilds:
      return "accept";
    case Term::kHost:
      return "host";
    case Term::kDriver:
      return "driver";
    case Term::kTune:
      return "tune()";
    case Term::kBuild:
      return "build()";
    case Term::kInspect:
    case Term::kExplain:
      return "inspect()";
    case Term::kVerify:
      return "verify()";
    case Term::kDescribeTarget:
    case Term::kWriteTarget:
      return "Tilewright's target command";
    case Term::kExportLog:
      return "Tilewright's export command";
    case Term::kImportLog:
      return "Tilewright's import command";
    case Term::kTrainCostModel:
      return "training";
    case Term::kReplayTilings:
      return "a replay";
  }
  throw InternalError("every term has a wording");
}

Message& Message::operator+=(const Message& more) {
  for (const auto& [position, term] : more.terms_) terms_.emplace_back(text_.size() + position, term);
  text_ += more.text_;
  return *this;
}

std::string Message::text(const Wording& wording) const {
  std::string worded;
  std::size_t done = 0;
  for (const auto& [position, term] : terms_) {
    worded += text_.substr(done, position - done) + wording(term);
    done = position;
  }
  return worded + text_.substr(done);
}

InputError::InputError(Problem problem) : std::runtime_error(describe(problem).text()), problem_(std::move(problem)) {}

Message InputError::message() const { return describe(problem_); }

InternalError::InternalError(std::string_view what, std::source_location at)
    : std::logic_error(concat(what, " (", base_name(at.file_name()), ":", at.line(), ")")) {}

}  // namespace tilewright
