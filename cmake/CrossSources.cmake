# A checkout builds the runtime and the worker for Arm or Windows when it first needs them, so it carries their sources.
set(copy ${PROJECT_BINARY_DIR}/lib/tilewright/source)
file(GLOB_RECURSE originals CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} cross/* src/support/* include/*
     src/accelerator/emulator/* src/accelerator/driver/* src/runtime/* measure/worker/*)
list(APPEND originals cmake/Components.cmake scripts/setup.sh src/link/MakeRuntimeArchive.cmake
     src/link/MakeWindowsArchives.cmake)
add_custom_command(
  OUTPUT ${copy}/cross/build.sh
  COMMAND rm -rf ${copy}
  COMMAND mkdir -p ${copy}
  COMMAND cp --parents ${originals} ${copy}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS ${originals}
  COMMENT "Copying the sources that are built for Arm and Windows")
add_custom_target(tw_cross_sources DEPENDS ${copy}/cross/build.sh)
add_dependencies(tw_link tw_cross_sources)
