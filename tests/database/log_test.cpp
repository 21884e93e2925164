#include "database/log.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "support/text.h"
#include "target/targets.h"
#include "tests/measure/samples.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;

Schedule numbered(std::int64_t number) { return {"direct", {{"number", number}}}; }

std::vector<std::int64_t> numbers_of(const std::vector<Record>& records) {
  std::vector<std::int64_t> numbers;
  for (const Record& record : records) numbers.push_back(record.schedule.decisions.at("number"));
  return numbers;
}

class LogTest : public ::testing::Test {
 protected:
  ~LogTest() override {
    for (const std::string& path : paths_) std::remove(path.c_str());
  }

  std::string new_path() {
    return paths_.emplace_back(concat(::testing::TempDir(), "log_test_", getpid(), "_", paths_.size()));
  }

  Log exported(const Log& source) {
    const std::string path = new_path();
    std::ofstream(path) << source.to_json_lines();
    return Log::open_to_read(path);
  }

  static Record record_of(const Workload& of, const Target& on, std::int64_t number, double relative_time) {
    return {.workload = key_of(of),
            .likeness = likeness_of(of),
            .label = "Robert'); DROP TABLE records;--\n\"",
            .target = on,
            .schedule = numbered(number),
            .fingerprint = ~static_cast<std::uint64_t>(number),
            .stamp = Stamp::now(),
            .samples = {100 - number},
            .relative_time = relative_time};
  }

  Record record(std::int64_t number, double relative_time) const {
    return record_of(workload, target, number, relative_time);
  }

  Selection selection(std::int64_t number, const std::string& date) const {
    return {.graph = key_of(graph, {{}}),
            .target = target,
            .choices = {{key_of(workload), numbered(number)}},
            .stamp = {date}};
  }

  Schedule selected(const Log& from) const {
    return from.selection(key_of(graph, {{}}), target).value().choices.at(0).schedule;
  }

 private:
  std::vector<std::string> paths_;

 protected:
  Graph graph = matmul_graph(32, 64, 48);
  Workload workload = last_workload(graph);
  CpuTarget target = preset_target("x86-64-v3").value();
  Log log = Log::open_to_write(new_path());
};

TEST_F(LogTest, RanksByRelativeTimeWithinTheNewestGenerator) {
  Record old = record(1, 0.1);
  old.stamp.generator -= 1;
  log.add(old);
  EXPECT_EQ(log.best(key_of(workload), target).value().schedule, numbered(1));

  Record failed = record(2, 0);
  failed.failure = {FailureKind::kTimeout, "slow"};
  for (const Record& next : {failed, record(3, 0.8), record(4, 0.9), record(5, 0.8)}) log.add(next);
  EXPECT_EQ(log.best(key_of(workload), target).value().schedule, numbered(3));
  const std::vector<Record> records = log.records(key_of(workload), target);
  EXPECT_THAT(numbers_of(records), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(records[1].failure, failed.failure);
  EXPECT_EQ(records[1].fingerprint, failed.fingerprint);
  EXPECT_EQ(records[1].label, failed.label);
}

TEST_F(LogTest, NearestPrefersTheSameTaskOnLikeMachinesThenCloseShapes) {
  CpuTarget more_threads = target;
  more_threads.threads = 8;
  CpuTarget sibling = target;
  sibling.cpu = "znver3";
  log.add(record_of(workload, preset_target("x86-64-v4").value(), 6, 0.5));
  log.add(record_of(last_workload(matmul_graph(1024, 64, 48)), target, 5, 0.5));
  log.add(record_of(last_workload(matmul_graph(48, 64, 48)), target, 4, 0.5));
  log.add(record_of(workload, sibling, 3, 0.5));
  log.add(record_of(workload, more_threads, 2, 0.5));
  log.add(record(1, 0.9));
  log.add(record(0, 1));
  for (const Log& form : {log, exported(log)}) {
    EXPECT_THAT(numbers_of(form.nearest(workload, target)), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT(numbers_of(form.nearest(workload, target, Reach::kFamily)), ElementsAre(1, 2, 3, 4, 5, 6));
  }
}

TEST_F(LogTest, MergingIsIdempotentAndItsOrderDoesNotMatter) {
  Log other = Log::open_to_write(new_path());
  log.add(record(1, 0.9));
  log.add(selection(1, "2026-02-01"));
  other.add(record(2, 0.8));
  other.add(selection(2, "2026-01-01"));
  const Log before = exported(log);
  EXPECT_EQ(log.merge({other}).records, 1);
  EXPECT_EQ(log.merge({other, exported(other), before}).records, 0);
  other.merge({before});
  EXPECT_EQ(log.to_json_lines(), other.to_json_lines());
  EXPECT_EQ(selected(other), numbered(1));
}

TEST_F(LogTest, AStoppedRunNeverDisplacesAFinishedOne) {
  Selection provisional = selection(0, "2026-03-01");
  provisional.choices.clear();
  provisional.rewrites = {{"fuse-epilogue", "0123", "off"}};
  Log stopped = Log::open_to_write(new_path());
  stopped.add(provisional);
  EXPECT_EQ(exported(stopped).selections().at(0).rewrites, provisional.rewrites);

  log.add(selection(1, "2026-01-01"));
  log.merge({stopped});
  EXPECT_EQ(log.selections().size(), 1);
  EXPECT_EQ(selected(log), numbered(1));

  stopped.add(selection(2, "2026-04-01"));
  EXPECT_EQ(stopped.counts().selections, 1);
}

TEST_F(LogTest, PruningKeepsTheBestTheSelectedAndASpread) {
  for (std::int64_t i = 0; i < 40; ++i) log.add(record(i, 0.5 + 0.01 * static_cast<double>(i)));
  log.add(selection(3, "2026-01-01"));
  log.add(selection(7, "2026-01-02"));
  const std::string before = log.to_json_lines();
  const LogCounts removed = log.prune(4);
  EXPECT_EQ(removed.records, 35);
  EXPECT_EQ(removed.selections, 1);
  EXPECT_THAT(numbers_of(log.records(key_of(workload), target)), ElementsAre(0, 7, 10, 20, 30));
  EXPECT_EQ(log.to_json_lines(), before);
  EXPECT_EQ(exported(log).to_json_lines(), before);
}

TEST(GraphKey, TellsStructureFromSizes) {
  const Graph graph = matmul_graph(size_symbol("batch"), 8, 8);
  const GraphKey key = key_of(graph, {{{"batch", 4}}});
  EXPECT_EQ(key, key_of(matmul_graph(size_symbol("n"), 8, 8), {{{"n", 4}}}));
  EXPECT_EQ(key.structure, key_of(graph, {{{"batch", 5}}}).structure);
  EXPECT_NE(key.sizes, key_of(graph, {{{"batch", 5}}}).sizes);
  EXPECT_NE(key.structure, key_of(matmul_graph(size_symbol("batch"), 8, 9), {{{"batch", 4}}}).structure);
}

TEST(Stamp, JustAfterCarries) { EXPECT_EQ(just_after("2026-12-31T23:59:59.999999Z"), "2027-01-01T00:00:00.000000Z"); }

}  // namespace
}  // namespace tilewright
