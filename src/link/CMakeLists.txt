find_package(LLVM 22.1 REQUIRED CONFIG)
tilewright_library(link PUBLIC tw_codegen tw_graph tw_target tw_runtime PRIVATE LLVMMC LLVMObject ${CMAKE_DL_LIBS})
target_include_directories(tw_link SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

if(TILEWRIGHT_SANITIZE)
  return()
endif()

find_program(TILEWRIGHT_LLD ld.lld REQUIRED)
cmake_path(GET TILEWRIGHT_LLD PARENT_PATH llvm_programs)

# What the tool links each model with, so that it needs no compiler. support_files.cpp finds it.
set(support ${PROJECT_BINARY_DIR}/lib/tilewright)
configure_file(../runtime/core/c_api.h ${support}/c_api.h COPYONLY)
configure_file(../runtime/core/c_types.h ${support}/c_types.h COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/include/tilewright/driver.h ${support}/driver.h COPYONLY)
add_custom_command(
  OUTPUT ${support}/${CMAKE_SYSTEM_PROCESSOR}/runtime.a
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER} -DLLVM_PROGRAMS=${llvm_programs}
          -DRUNTIME=$<TARGET_FILE:tw_runtime> -DDRIVER=$<TARGET_FILE:tw_driver> -DEMULATOR=$<TARGET_FILE:tw_emulator>
          -DFOLDER=${support}/${CMAKE_SYSTEM_PROCESSOR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/MakeRuntimeArchive.cmake
  DEPENDS tw_runtime tw_driver tw_emulator MakeRuntimeArchive.cmake
  COMMENT "Making the runtime's archive and the stubs of the C libraries")
add_custom_target(tw_runtime_archive DEPENDS ${support}/${CMAKE_SYSTEM_PROCESSOR}/runtime.a)
add_dependencies(tw_link tw_runtime_archive)

add_subdirectory(linker)
add_dependencies(tw_link tilewright_linker)
