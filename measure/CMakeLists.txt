add_subdirectory(worker)
tilewright_library(measure PUBLIC tw_worker tw_schedules tw_link)
add_dependencies(tw_measure tilewright_worker)
