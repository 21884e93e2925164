find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
tilewright_library(support PUBLIC Threads::Threads)
target_include_directories(tw_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
