tilewright_test(search tw_search tw_codegen tuning_samples)
# A library holds the hash of its model's file, so a graph made in a test needs some file.
target_compile_definitions(search_test PRIVATE EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/convnet.onnx")
