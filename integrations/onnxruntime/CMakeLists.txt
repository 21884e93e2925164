# The plugin that ONNX Runtime loads. It reaches that runtime through the table of functions that it is handed, and so
# links nothing of it.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime/core/session onnxruntime REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)

tilewright_own_files(sources *.cpp)
add_library(onnxruntime_ep_tilewright MODULE ${sources})
tilewright_headers(onnxruntime_ep_tilewright PRIVATE)
target_include_directories(onnxruntime_ep_tilewright SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
# The shared library comes first, so the archives add only what it lacks.
# libonnx and libonnx_proto both have the messages. Unless the former comes first, they are registered twice in a process
# that has it already, and protobuf aborts.
target_link_libraries(onnxruntime_ep_tilewright PRIVATE tilewright ONNX::onnx tw_compiler protobuf::libprotobuf)
add_dependencies(tune onnxruntime_ep_tilewright)  # So that whoever builds the tool can use and install both.

# It stays loaded once it is unregistered, because LLVM and protobuf cannot be unloaded and loaded again.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: CreateEpFactories; ReleaseEpFactory; local: *; };")
target_link_options(onnxruntime_ep_tilewright PRIVATE -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map
                    -Wl,--gc-sections -Wl,--as-needed -Wl,-z,nodelete)
if(NOT TILEWRIGHT_SANITIZE)  # A sanitizer's functions come from the program.
  target_link_options(onnxruntime_ep_tilewright PRIVATE -Wl,-z,defs)
endif()
set_target_properties(onnxruntime_ep_tilewright PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH TRUE BUILD_WITH_INSTALL_RPATH TRUE)
install(TARGETS onnxruntime_ep_tilewright DESTINATION lib)
