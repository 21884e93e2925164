find_package(tomlplusplus REQUIRED)
tilewright_library(regress PUBLIC tw_compiler PRIVATE tomlplusplus::tomlplusplus)
# Optimising toml++ takes long and gains nothing.
set_source_files_properties(suite.cpp PROPERTIES COMPILE_OPTIONS -O0)
