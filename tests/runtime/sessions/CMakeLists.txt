# A built library's own runtime is out of a sanitizer's sight. So this test takes only the model from one, and runs it
# with this build's runtime.
if(TILEWRIGHT_SANITIZE)
  set(builder ${PROJECT_BINARY_DIR}/../bin/tune)
else()
  set(builder tune)
endif()
set(model ${PROJECT_SOURCE_DIR}/tests/frontend/cases/roi_heads/model.onnx)
find_program(TILEWRIGHT_OBJCOPY llvm-objcopy REQUIRED)
add_custom_command(
  OUTPUT model.o
  COMMAND ${builder} build ${model} --threads 2 -o model.a
  COMMAND ${CMAKE_AR} x model.a
  COMMAND ${TILEWRIGHT_OBJCOPY} --globalize-symbol=tilewright_bytecode --globalize-symbol=tilewright_phases
          --globalize-symbol=tilewright_weights model.o
  DEPENDS ${builder} ${model})

tilewright_test(sessions tw_runtime)
target_sources(sessions_test PRIVATE model.o)
