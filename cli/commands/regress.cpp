#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/progress.h"
#include "cli/wording.h"
#include "regress/night.h"
#include "regress/state.h"
#include "regress/summaries.h"
#include "support/destination.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

struct RegressCommand {
  SharedOptions shared;
  std::string suite;
  NightOptions night{.state = "nightly-state"};
  std::string shard;
  std::string junit;
  std::string markdown;
  bool require_state = false;
};

// A mistake in a path should not cost a night.
void guard_outputs(const RegressCommand& command, const std::vector<SuiteModel>& models) {
  OutputGuard guard;
  guard.reads(command.suite, "the suite");
  for (const std::string& file : baseline_files(command.night.state)) guard.reads(file, "a baseline");
  std::set<std::string> exports;
  for (const SuiteModel& model : models) {
    guard.uses(model.path, model.options);
    if (!exports.insert(model.exported_log).second) continue;
    guard.writes("the export of " + model.options.log, model.exported_log,
                 {.kind = FileKind::kExportedLog, .makes_folders = true, .fix = "give another --state"});
  }
  guard.writes("--junit", command.junit, {.makes_folders = true})
      .writes("--markdown", command.markdown, {.makes_folders = true})
      .check();
}

// Until the program ends.
void claim_state(const std::string& folder) {
  fs::create_directories(folder);
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError({folder, "another `tune regress` is using this state", "wait for it, or give another --state"});
  }
}

// The models are dealt out in turn, so one that is added at the end moves no other away from its baseline.
std::vector<SuiteModel> shard_of(std::vector<SuiteModel> models, const std::string& shard) {
  if (shard.empty()) return models;
  const std::size_t slash = shard.find('/');
  if (slash == std::string::npos)
    throw InputError({"--shard", concat("'", shard, "' is not of the form K/N"), "give 2/4 for the second of four"});
  const std::int64_t count = parse_integer(shard.substr(slash + 1), "--shard", 1, kLargestCount);
  const std::int64_t number = parse_integer(shard.substr(0, slash), "--shard", 1, count);
  std::vector<SuiteModel> own;
  for (std::int64_t position = number - 1; position < std::ssize(models); position += count)
    own.push_back(std::move(models[position]));
  if (own.empty())
    note(concat("the suite has only ", count_of(std::ssize(models), "model"), ", and none for this shard"));
  return own;
}

ExitStatus regress(const RegressCommand& command) {
  std::vector<SuiteModel> suite = read_suite(command.suite);
  for (SuiteModel& model : suite) model.options.on_note = note;
  assign_logs(suite, command.night.state);
  const std::vector<SuiteModel> models = shard_of(suite, command.shard);
  guard_outputs(command, suite);
  for (const std::string& summary : {command.junit, command.markdown}) {
    if (!summary.empty()) fs::create_directories(fs::absolute(destination_of(summary).path).parent_path());
  }
  claim_state(command.night.state);
  NightOptions night = command.night;
  night.wording = flag_wording;
  night.tune = [](Compiler& compiler, TuneOptions options) {
    ProgressDisplay display(options.trials);
    options.observer = display.observer();
    compiler.tune(options);
  };
  night.state_is_lost = command.require_state && baseline_files(night.state).empty();

  auto results = nlohmann::ordered_json::array();
  bool passed = true;
  for (const SuiteModel& model : models) {
    std::cerr << "[" << results.size() + 1 << "/" << models.size() << "] " << printable(model.name) << "\n";
    results.push_back(run_night(model, night));
    passed = passed && results.back()["passed"];
  }
  if (!command.junit.empty()) write_file(command.junit, junit_summary(results));
  if (!command.markdown.empty()) write_file(command.markdown, markdown_summary(results));
  if (command.shared.json) {
    print_json({{"passed", passed}, {"models", results}});
  } else {
    std::cout << text_summary(results);
  }
  return passed ? ExitStatus::kDone : ExitStatus::kCheckFailed;
}

}  // namespace

void add_regress_command(Command program) {
  const Command command = program.subcommand({
      .name = "regress",
      .summary = "The nightly job: tune, build, check, and race against the last accepted build",
      .examples = {"tune regress nightly.toml --state state --junit junit.xml --markdown summary.md",
                   "tune regress nightly.toml --state state --accept"},
  });
  auto& state = command.state<RegressCommand>();
  command.option("SUITE", "FILE", state.suite, "A TOML file that lists the models").required();
  command.option("--state", "DIR", state.night.state, "Keeps the log, the baselines and the history");
  command.option("--shard", "K/N", state.shard,
                 "Take every Nth model, from the Kth on; each shard needs its own --state");
  command.option("--junit", "FILE", state.junit, "Write the results as JUnit XML");
  command.option("--markdown", "FILE", state.markdown, "Write a summary in Markdown");
  command.flag("--accept", state.night.accept, "Make each correct build the baseline, even if it is slower");
  command.flag("--require-state", state.require_state,
               "Fail if the state has no baseline, as after a cache has lost it");
  add_shared_options(command, state.shared, {Shared::kJson});
  command.on_run([&state] { return regress(state); });
}

}  // namespace tilewright
