#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "frontend/onnx/import.h"
#include "support/files.h"

namespace tilewright {
namespace {

TEST(OperatorReference, IsTheEndOfItsPage) {
  const std::string heading = "## Supported operators\n\n";
  const std::string page(map_file(OPERATORS_PAGE).text());
  ASSERT_TRUE(page.contains(heading));
  const std::string current = page.substr(0, page.find(heading)) + heading + operator_reference();
  if (std::getenv("TILEWRIGHT_UPDATE_DOCS") != nullptr) write_file(OPERATORS_PAGE, current);
  EXPECT_EQ(map_file(OPERATORS_PAGE).text(), current)
      << "run TILEWRIGHT_UPDATE_DOCS=1 build/bin/frontend_test to write the page";
}

}  // namespace
}  // namespace tilewright
