tilewright_test(compiler tw_compiler tuning_samples)
target_compile_definitions(compiler_test PRIVATE EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/convnet.onnx")

# test_embedding.py builds it against the installed library. Here it gets the warnings and a place in the lint.
add_library(embedding_example OBJECT ${PROJECT_SOURCE_DIR}/examples/embedding/tune.cpp)
target_link_libraries(embedding_example PRIVATE tilewright)
