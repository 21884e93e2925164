find_package(LLVM 22.1 REQUIRED CONFIG)
# Linked statically, the tool starts sooner and compiles faster than with the shared library.
llvm_map_components_to_libnames(llvm_libraries orcjit scalaropts x86codegen x86desc x86info
                                aarch64codegen aarch64desc aarch64info)

tilewright_library(codegen PUBLIC tw_ir tw_target PRIVATE ${llvm_libraries})
target_include_directories(tw_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
