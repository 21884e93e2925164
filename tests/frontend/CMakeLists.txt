find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)

tilewright_test(frontend tw_frontend ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
target_compile_definitions(frontend_test PRIVATE OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md"
                                                 MODELS="${CMAKE_CURRENT_SOURCE_DIR}")
