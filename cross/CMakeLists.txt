# What the tool links a library for another platform with, and that platform's worker. build.sh runs this.
cmake_minimum_required(VERSION 3.25)
project(TilewrightCross VERSION ${VERSION} LANGUAGES C CXX)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH PROJECT_SOURCE_DIR)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-O1 -ffp-contract=off -fsigned-char -Wno-psabi -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
if(WIN32)
  add_compile_definitions(_WIN32_WINNT=0x0a00 WIN32_LEAN_AND_MEAN _CRT_RAND_S)
  # GCC assumes that it can align AVX vectors on Windows's stack, and does not.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
  set(script MakeWindowsArchives.cmake)
else()
  set(script MakeRuntimeArchive.cmake)
endif()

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
          -DFOLDER=${PROJECT_BINARY_DIR}/lib/tilewright/${PLATFORM} -P ${PROJECT_SOURCE_DIR}/src/link/${script}
  DEPENDS tw_runtime tw_driver tw_emulator tilewright_worker)
