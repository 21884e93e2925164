tilewright_library(link PUBLIC tw_codegen tw_graph tw_target tw_runtime)

find_program(TILEWRIGHT_LLD ld.lld REQUIRED)
cmake_path(GET TILEWRIGHT_LLD PARENT_PATH llvm_programs)
set_source_files_properties(link.cpp support_files.cpp PROPERTIES COMPILE_DEFINITIONS
                            "TILEWRIGHT_VERSION=\"${PROJECT_VERSION}\";TILEWRIGHT_LLVM_PROGRAMS=\"${llvm_programs}\"")

if(TILEWRIGHT_SANITIZE)
  return()
endif()

# What the tool links each model with, so that it needs no compiler. It looks in ../lib/tilewright from its own place.
set(support ${PROJECT_BINARY_DIR}/lib/tilewright)
configure_file(../runtime/core/c_api.h ${support}/c_api.h COPYONLY)
configure_file(../runtime/core/c_types.h ${support}/c_types.h COPYONLY)
add_custom_command(
  OUTPUT ${support}/${CMAKE_SYSTEM_PROCESSOR}/runtime.o
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER} -DLLVM_PROGRAMS=${llvm_programs}
          -DRUNTIME=$<TARGET_FILE:tw_runtime> -DEMULATOR=$<TARGET_FILE:tw_emulator>
          -DFOLDER=${support}/${CMAKE_SYSTEM_PROCESSOR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/MakeRuntimeObject.cmake
  DEPENDS tw_runtime tw_emulator MakeRuntimeObject.cmake
  COMMENT "Making the runtime object and the stubs of the C libraries")
add_custom_target(tw_runtime_object DEPENDS ${support}/${CMAKE_SYSTEM_PROCESSOR}/runtime.o)
add_dependencies(tw_link tw_runtime_object)
