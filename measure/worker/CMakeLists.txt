tilewright_library(worker PUBLIC tw_support tw_runtime tw_driver PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Every candidate's whole output passes through these loops.
set_source_files_properties(operands.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(peaks.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

add_subdirectory(program)
