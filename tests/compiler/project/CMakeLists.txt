# A user's project. test_packages.py copies it, with convnet.onnx and classify.c from examples/.
cmake_minimum_required(VERSION 3.20)
project(Classify C)
find_package(Tilewright REQUIRED)

tilewright_add_model(convnet MODEL convnet.onnx LOG convnet.jsonl TARGET prod.json REQUIRE_TUNED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE convnet)
