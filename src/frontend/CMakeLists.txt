find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

tilewright_library(frontend PUBLIC tw_graph PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf ${ZIP_LIBRARY})

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_custom_command(OUTPUT unicode_tables.cpp DEPENDS operators/text/unicode_tables.py
                   COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/operators/text/unicode_tables.py unicode_tables.cpp)
target_sources(tw_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/unicode_tables.cpp)
