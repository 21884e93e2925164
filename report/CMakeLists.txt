find_package(inja REQUIRED)
tilewright_library(report PUBLIC tw_compiler PRIVATE pantor::inja)
# Optimising inja takes long and gains nothing.
set_source_files_properties(page.cpp PROPERTIES COMPILE_OPTIONS -O0)
