# What the tool links an Arm library with, and the Arm worker. build.sh runs this.
cmake_minimum_required(VERSION 3.25)
project(TilewrightForArm VERSION ${VERSION} LANGUAGES C CXX)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH PROJECT_SOURCE_DIR)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-O1 -ffp-contract=off -fsigned-char -Wno-psabi -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)

include(../cmake/Components.cmake)
find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)
foreach(folder src/support src/accelerator/emulator src/runtime src/accelerator/driver measure/worker)
  add_subdirectory(../${folder} ${folder} EXCLUDE_FROM_ALL)
endforeach()

add_custom_target(
  support_files
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER} -DLLVM_PROGRAMS=${LLVM_PROGRAMS}
          -DRUNTIME=$<TARGET_FILE:tw_runtime> -DDRIVER=$<TARGET_FILE:tw_driver> -DEMULATOR=$<TARGET_FILE:tw_emulator>
          -DFOLDER=${PROJECT_BINARY_DIR}/lib/tilewright/${PLATFORM} -P ${PROJECT_SOURCE_DIR}/src/link/MakeRuntimeArchive.cmake
  DEPENDS tw_runtime tw_driver tw_emulator tilewright_worker)
