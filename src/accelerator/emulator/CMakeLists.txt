# The engines go into an accelerator's built libraries and the worker, so they obey the limits of src/runtime and link nothing.
tilewright_library(emulator)
set_target_properties(tw_emulator PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
# Without traps, loops that clamp can be vectorised. No result changes.
target_compile_options(tw_emulator PRIVATE -O3 -fno-trapping-math -g0 -ffunction-sections -fdata-sections)
# Times are finite, so their maximum may be taken in any order.
set_source_files_properties(timing.cpp PROPERTIES COMPILE_OPTIONS "-ffinite-math-only;-fno-signed-zeros")

add_subdirectory(files)
