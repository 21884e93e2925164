find_package(CLI11 REQUIRED)

tilewright_own_files(sources *.cpp)
add_executable(tune ${sources})
tilewright_headers(tune PRIVATE)
# The shared library comes first, so the archives add only what it lacks.
target_link_libraries(tune PRIVATE tilewright tw_regress tw_report CLI11::CLI11)

# Optimising CLI11 takes long and gains nothing.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)
