# A C++ program of ONNX Runtime's, which knows nothing of Tilewright but the plugin's path.
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
tilewright_test(provider ${ONNXRUNTIME_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(provider_test SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(provider_test PRIVATE PLUGIN="$<TARGET_FILE:onnxruntime_ep_tilewright>"
                                                 MODEL="${PROJECT_SOURCE_DIR}/examples/convnet.onnx")
add_dependencies(provider_test onnxruntime_ep_tilewright)
set_tests_properties(provider PROPERTIES ENVIRONMENT "ORT_DISABLE_TELEMETRY=1;TILEWRIGHT_CACHE_SIZE=0")
