# tilewright_library(NAME [PUBLIC libs...] [PRIVATE libs...]): the library tw_NAME of this folder's sources.
function(tilewright_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(tw_${name} STATIC ${sources})
  target_include_directories(tw_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  if(ARGN)
    target_link_libraries(tw_${name} ${ARGN})
  endif()
endfunction()

# tilewright_test(NAME libs...): the GoogleTest program NAME_test of this folder's sources.
function(tilewright_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main GTest::gmock ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
