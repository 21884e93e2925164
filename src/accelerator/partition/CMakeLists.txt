tilewright_library(partition PUBLIC tw_quantise tw_emulator)
# Every weight of a model passes through these loops.
set_source_files_properties(constants.cpp PROPERTIES COMPILE_OPTIONS -O2)
