find_package(xgboost REQUIRED)
tilewright_library(cost_model PUBLIC tw_support PRIVATE xgboost::xgboost)

set(shipped ${CMAKE_CURRENT_SOURCE_DIR}/shipped.model)
# The hash tells the compiler's cache, which does not see what the assembler includes.
file(SHA256 ${shipped} shipped_hash)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped})
set_property(SOURCE shipped.cpp PROPERTY COMPILE_DEFINITIONS TILEWRIGHT_SHIPPED_MODEL="${shipped}"
                                                             TILEWRIGHT_SHIPPED_HASH=${shipped_hash})
