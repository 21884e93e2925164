tilewright_test(fuzz tw_compiler)
target_sources(fuzz_test PRIVATE targets/targets.cpp)
set(example EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/convnet.onnx")
target_compile_definitions(fuzz_test PRIVATE ${example} FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")

add_executable(fuzzer EXCLUDE_FROM_ALL targets/targets.cpp targets/fuzzer.cpp)
tilewright_headers(fuzzer PRIVATE)
target_compile_definitions(fuzzer PRIVATE ${example})
target_link_libraries(fuzzer PRIVATE tw_compiler -fsanitize=fuzzer)
