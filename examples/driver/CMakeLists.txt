# A driver, and the program that stands in for its device. docs/devices.md shows how to use them.
cmake_minimum_required(VERSION 3.20)
project(Driver C)
find_package(Tilewright REQUIRED)

add_executable(device device.c)
target_link_libraries(device PRIVATE Tilewright::compiler)

# A driver needs only a header of Tilewright.
add_library(forward MODULE forward.c)
target_include_directories(forward PRIVATE $<TARGET_PROPERTY:Tilewright::compiler,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(forward PRIVATE DEVICE_PROGRAM="$<TARGET_FILE:device>")
