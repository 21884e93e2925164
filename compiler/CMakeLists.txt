tilewright_library(compiler PUBLIC tw_search tw_frontend tw_quantise tw_schedules tw_accelerator_schedules
                   tw_accelerator_measure tw_emulator_files)
add_subdirectory(shared)
