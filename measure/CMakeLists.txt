add_subdirectory(worker)
add_subdirectory(accelerator)
tilewright_library(measure PUBLIC tw_worker tw_link ${CMAKE_DL_LIBS})
add_dependencies(tw_measure tilewright_worker)
