add_executable(faulty_worker faulty_worker/main.cpp)
target_link_libraries(faulty_worker PRIVATE tw_worker)

# For the tests of measuring and of searching. It is quoted for the shell.
add_library(tuning_samples INTERFACE)
target_compile_definitions(tuning_samples INTERFACE FAULTY_WORKER="'$<TARGET_FILE:faulty_worker>'")
tilewright_headers(tuning_samples INTERFACE)
add_dependencies(tuning_samples faulty_worker)

tilewright_test(measure tw_measure tw_schedules tuning_samples)
