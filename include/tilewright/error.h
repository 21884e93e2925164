// What the compiler says to people, and the errors that it throws.
//
// A message often points at an option or an action of the program that hosts the compiler, and only that program knows
// what its users call them. So a message holds these as Terms, and the host words them.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tilewright {

enum class Term {
  // Options.
  kInputShapes,
  kDims,
  kOptShapes,
  kOptDims,
  kInputs,
  kFreezeInitializers,
  kNoGraphPasses,
  kExact,
  kLog,
  kTarget,
  kWorker,
  kWorkerCopies,
  kWorkerWait,
  kTrials,
  kTimeout,
  kName,
  kTestData,
  kCalibrate,
  kMaxError,
  kMetric,
  kMetricCommand,
  kScales,
  kPercentile,
  kRequantise,
  kDeniedOperators,
  kDeniedNodes,
  kAllowedOperators,
  kAllowedNodes,
  kHostSpeed,
  kAcceptBuilds,
  kHost,
  kDriver,
  // Actions.
  kTune,
  kBuild,
  kInspect,
  kExplain,
  kVerify,
  kDescribeTarget,
  kWriteTarget,
  kExportLog,
  kImportLog,
  kTrainCostModel,
  kReplayTilings,
};

using Wording = std::function<std::string(Term)>;

// The wording of this interface: an option is called by the name of its field.
std::string field_wording(Term term);

class Message {
 public:
  Message() = default;
  // NOLINTBEGIN(google-explicit-constructor): most messages are plain text.
  template <std::convertible_to<std::string> Text>
  Message(Text&& text) : text_(std::forward<Text>(text)) {}
  Message(Term term) : terms_{{0, term}} {}
  // NOLINTEND(google-explicit-constructor)

  Message& operator+=(const Message& more);
  std::string text(const Wording& wording = field_wording) const;
  bool empty() const { return text_.empty() && terms_.empty(); }
  bool operator==(const Message&) const = default;

 private:
  std::string text_;
  std::vector<std::pair<std::size_t, Term>> terms_;  // Each with its position in the text.
};

struct Problem {
  Message where;  // The node, file or option. May be empty.
  Message cause;
  Message fix;  // May be empty.
};

// Bad usage or input. Reads "where: cause", then "fix: ..." on a line of its own.
class InputError : public std::runtime_error {
 public:
  explicit InputError(Problem problem);

  const Problem& problem() const { return problem_; }
  // `what()` is this in the wording of `field_wording`.
  Message message() const;

 private:
  Problem problem_;
};

// The caller asked a tuning run to stop. Its trials are in the log.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

}  // namespace tilewright
