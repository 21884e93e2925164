#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "frontend/files.h"
#include "frontend/import.h"

namespace tilewright {
namespace {

TEST(OperatorReference, IsTheEndOfItsPage) {
  const std::string heading = "## Supported operators\n\n";
  const std::string page(frontend::map_file(OPERATORS_PAGE).text());
  ASSERT_TRUE(page.contains(heading));
  const std::string current = page.substr(0, page.find(heading)) + heading + operator_reference();
  if (std::getenv("TILEWRIGHT_UPDATE_DOCS") != nullptr) frontend::write_file(OPERATORS_PAGE, current);
  EXPECT_EQ(frontend::map_file(OPERATORS_PAGE).text(), current)
      << "run TILEWRIGHT_UPDATE_DOCS=1 build/bin/frontend_test to write the page";
}

}  // namespace
}  // namespace tilewright
