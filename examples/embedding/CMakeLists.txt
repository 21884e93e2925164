# Two programs that tune and build a model through the installed library.
cmake_minimum_required(VERSION 3.20)
project(Embedding C CXX)
find_package(Tilewright REQUIRED)

add_executable(tune_cpp tune.cpp)
target_compile_features(tune_cpp PRIVATE cxx_std_20)
target_link_libraries(tune_cpp PRIVATE Tilewright::compiler)

add_executable(tune_c tune.c)
target_link_libraries(tune_c PRIVATE Tilewright::compiler)
