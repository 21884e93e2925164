tilewright_library(accelerator_schedules PUBLIC tw_partition)
# A search emits billions of instructions.
set_source_files_properties(emitter.cpp interleaver.cpp resident.cpp seam.cpp PROPERTIES COMPILE_OPTIONS -O2)
