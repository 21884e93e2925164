# Each folder with a CMakeLists.txt is one library, which owns the files below it that no other library does.

# Sets `variable` to the files of this folder's library that match `pattern`. A folder named linux or windows
# counts only in a build for that system.
function(tilewright_own_files variable pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${pattern})
  if(WIN32)
    list(FILTER files EXCLUDE REGEX "/linux/[^/]*$")
  else()
    list(FILTER files EXCLUDE REGEX "/windows/[^/]*$")
  endif()
  file(GLOB_RECURSE nested_libraries */CMakeLists.txt)
  foreach(nested IN LISTS nested_libraries)
    cmake_path(GET nested PARENT_PATH folder)
    foreach(file IN LISTS files)
      cmake_path(IS_PREFIX folder ${file} is_nested)
      if(is_nested AND NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
        list(REMOVE_ITEM files ${file})
      endif()
    endforeach()
  endforeach()
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# No source folder is on any include path. Each target has a folder of links to its own headers instead, so a header
# can be included only by those that link its library.
function(tilewright_headers target scope)
  set(links ${PROJECT_BINARY_DIR}/headers/${target})
  file(REMOVE_RECURSE ${links})
  tilewright_own_files(headers *.h)
  foreach(header IN LISTS headers)
    cmake_path(RELATIVE_PATH header BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
    string(REGEX REPLACE "^src/" "" name ${name})
    cmake_path(GET name PARENT_PATH folder)
    file(MAKE_DIRECTORY ${links}/${folder})
    file(CREATE_LINK ${header} ${links}/${name} SYMBOLIC)
  endforeach()
  target_include_directories(${target} ${scope} ${links})
endfunction()

# tilewright_library(NAME [PUBLIC libs...] [PRIVATE libs...]): this folder's library, tw_NAME.
function(tilewright_library name)
  tilewright_own_files(sources *.cpp)
  add_library(tw_${name} STATIC ${sources})
  tilewright_headers(tw_${name} PUBLIC)
  if(ARGN)
    target_link_libraries(tw_${name} ${ARGN})
  endif()
endfunction()

# tilewright_test(NAME libs...): the GoogleTest program NAME_test of this folder's sources.
function(tilewright_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  tilewright_headers(${name}_test PRIVATE)
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main GTest::gmock ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
