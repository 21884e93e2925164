#include "tilewright/compiler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <locale>

#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class CompilerTest : public testing::Test {
 protected:
  CompilerTest() { fs::create_directories(folder); }
  ~CompilerTest() override { fs::remove_all(folder); }

  std::string built_bytes() const {
    Compiler(EXAMPLE_MODEL).build(folder / "model.so");
    return std::string(map_file(folder / "model.so").text());
  }

  const fs::path folder = concat(testing::TempDir(), "compiler_test_", getpid());
};

TEST_F(CompilerTest, TheHostsLocaleChangesNoByte) {
  struct Grouping : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\1"; }
  };
  const std::string plain = built_bytes();
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new Grouping));
  const std::string grouped = built_bytes();
  std::locale::global(before);
  EXPECT_TRUE(grouped == plain);
}

TEST_F(CompilerTest, ABuildNeverReplacesItsModel) {
  const fs::path model = folder / "weights.bin";
  fs::copy_file(EXAMPLE_MODEL, model);
  EXPECT_THAT([&] { Compiler(model).build(model); }, ThrowsMessage<InputError>(HasSubstr("would replace it")));
  EXPECT_EQ(fs::file_size(model), fs::file_size(EXAMPLE_MODEL));
}

TEST_F(CompilerTest, TheHostWordsTheOptions) {
  try {
    Compiler(EXAMPLE_MODEL, {.model = {.dims = {{"batch", -1}}}}).inspect();
    FAIL();
  } catch (const InputError& error) {
    EXPECT_THAT(error.what(), HasSubstr("dims: a size is negative"));
    EXPECT_THAT(error.message().text([](Term) { return "Sizes"; }), HasSubstr("Sizes: a size is negative"));
  }
}

TEST_F(CompilerTest, ABudgetThatMeansNothingIsRefused) {
  const std::pair<ErrorBudget, const char*> cases[] = {
      {{.limit = -1}, "budget.limit: -1 is not a number of zero or more"},
      {{.limit = NAN}, "budget.limit: nan"},
      {{.limit = INFINITY}, "budget.limit: inf"},
      {{1, Metric::kCosine, "./score"}, "budget.metric and budget.command are both given"},
      {{1, Metric::kCommand, " "}, "budget.command: the command is empty"},
  };
  for (const auto& [budget, message] : cases) {
    EXPECT_THAT([&] { Compiler(EXAMPLE_MODEL, {.budget = budget}); }, ThrowsMessage<InputError>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace tilewright
