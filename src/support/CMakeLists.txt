find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
tilewright_library(support PUBLIC Threads::Threads)
target_include_directories(tw_support PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(tw_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")
if(WIN32)
  # Only the tool opens files and starts programs, and it runs on Linux.
  set_source_files_properties(child.cpp destination.cpp files.cpp open_file.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
