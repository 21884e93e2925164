cmake_minimum_required(VERSION 3.25)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# The time goes to generated code and to LLVM, so most of the tool is built for a short compile instead.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -ffp-contract=off)
add_link_options(-fuse-ld=lld)
# Nearly everything goes into one shared library.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)

# For scripts/check-faults. Such a build makes libraries with a plain build's lib/tilewright.
set(TILEWRIGHT_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
if(TILEWRIGHT_SANITIZE)
  add_compile_options(-fsanitize=${TILEWRIGHT_SANITIZE} -fno-sanitize-recover=all -g1 -w)
  # This check reads the bytes before each function that is called, and generated code may begin a mapping.
  add_compile_options(-fno-sanitize=function)
  add_link_options(-fsanitize=${TILEWRIGHT_SANITIZE})
endif()

include(CTest)
include(cmake/Components.cmake)
find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)

# Each folder links only folders before it.
foreach(folder src/support src/accelerator/emulator src/runtime src/accelerator/driver src/ir src/target src/graph
               src/frontend src/quantise src/accelerator/partition src/codegen src/link cost_model schedules measure
               database search compiler regress report cli integrations/onnxruntime)
  add_subdirectory(${folder})
endforeach()

add_subdirectory(benchmarks)
if(NOT TILEWRIGHT_SANITIZE)
  include(cmake/CrossSources.cmake)
  include(cmake/Install.cmake)
endif()

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
