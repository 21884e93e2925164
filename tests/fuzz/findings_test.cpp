#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "support/files.h"
#include "tests/fuzz/targets/targets.h"

namespace tilewright {
namespace {

TEST(Nesting, DoesNotOverflowTheStack) {
  constexpr int kDepth = 1'000'000;
  const std::string brackets = std::string(kDepth, '[') + std::string(kDepth, ']');
  EXPECT_NO_THROW(feed_target("messages", 'o' + std::string(kDepth, '\x91')));
  EXPECT_NO_THROW(feed_target("shapes", R"({"cpu": )" + brackets + "}"));
  EXPECT_NO_THROW(feed_target("programs", R"({"format": )" + brackets + "}"));
  EXPECT_NO_THROW(feed_target("logs", R"({"kind": )" + brackets + "}"));
}

// Each file in findings/TARGET once crashed that target.
TEST(Findings, AreAcceptedOrRefused) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(FINDINGS)) {
    if (entry.is_directory()) continue;
    ++count;
    EXPECT_NO_THROW(feed_target(entry.path().parent_path().filename().string(), map_file(entry.path()).text()))
        << entry.path();
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace tilewright
