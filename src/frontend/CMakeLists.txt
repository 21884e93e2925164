find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

tilewright_library(frontend PUBLIC tw_graph PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf ${ZIP_LIBRARY})
