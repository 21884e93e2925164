# The engines go into built libraries and the worker, so they obey the limits of src/runtime and link nothing.
tilewright_library(emulator)
set_target_properties(tw_emulator PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_options(tw_emulator PRIVATE -O3 -g0 -ffunction-sections -fdata-sections)
