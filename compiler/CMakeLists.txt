tilewright_library(compiler PUBLIC tw_search tw_frontend tw_quantise tw_schedules tw_accelerator_schedules
                   tw_accelerator_measure tw_emulator_files)
# The build cache knows the tool by it.
target_link_options(tw_compiler INTERFACE -Wl,--build-id=sha1)
add_subdirectory(shared)
