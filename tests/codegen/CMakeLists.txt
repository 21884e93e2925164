# The ways to run code for a CPU that this machine is not.
add_library(other_cpus INTERFACE)
tilewright_headers(other_cpus INTERFACE)

tilewright_test(codegen tw_schedules tw_link tw_target tw_codegen)
