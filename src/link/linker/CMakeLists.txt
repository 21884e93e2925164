# The program that links each model. LLVM's own ld.lld and llvm-objcopy would need all of libLLVM beside the tool.
foreach(part ELF COFF MinGW Common)
  # LLD's CMake targets name that shared library too.
  find_library(LLD_${part}_ARCHIVE liblld${part}.a REQUIRED)
  list(APPEND lld_archives ${LLD_${part}_ARCHIVE})
endforeach()
llvm_map_components_to_libnames(llvm_libraries dtlto lto objcopy option libdriver windowsdriver debuginfopdb)

tilewright_own_files(sources *.cpp)
add_executable(tilewright_linker ${sources})
tilewright_headers(tilewright_linker PRIVATE)
target_include_directories(tilewright_linker SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tilewright_linker PRIVATE ${lld_archives} ${llvm_libraries})
target_link_options(tilewright_linker PRIVATE -s -Wl,--gc-sections)
set_target_properties(
  tilewright_linker PROPERTIES OUTPUT_NAME linker RUNTIME_OUTPUT_DIRECTORY ${support}/${CMAKE_SYSTEM_PROCESSOR}
                               INSTALL_RPATH "$ORIGIN/../.." INSTALL_RPATH_USE_LINK_PATH TRUE BUILD_WITH_INSTALL_RPATH TRUE)
