# It goes into an accelerator's built libraries, so it obeys the limits of src/runtime.
tilewright_library(driver PUBLIC tw_runtime tw_emulator)
set_target_properties(tw_driver PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_options(tw_driver PRIVATE -O2 -g0 -ffunction-sections -fdata-sections)
