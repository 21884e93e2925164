# libtilewright.so: the Compiler, its C interface, and all that they need.
add_library(tilewright SHARED c_compiler.cpp)
target_link_libraries(tilewright PRIVATE tw_compiler)
target_include_directories(tilewright INTERFACE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(tilewright PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# It exports only Tilewright's own symbols, so its copy of LLVM cannot meet one that the host has.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: tilewright_*; _Z*N10tilewright*; _Z*NK10tilewright*; local: *; };")
target_link_options(tilewright PRIVATE -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map
                    -Wl,-Bsymbolic-functions -Wl,--gc-sections)
