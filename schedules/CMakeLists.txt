tilewright_library(schedules PUBLIC tw_graph tw_target tw_cost_model tw_accelerator)
file(GLOB accelerator CONFIGURE_DEPENDS accelerator/*.cpp)
target_sources(tw_schedules PRIVATE ${accelerator})
# A search emits billions of instructions.
set_source_files_properties(accelerator/emitter.cpp PROPERTIES COMPILE_OPTIONS -O2)
