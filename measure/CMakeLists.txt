add_subdirectory(worker)
tilewright_library(measure PUBLIC tw_worker tw_graph tw_target PRIVATE tw_codegen)
