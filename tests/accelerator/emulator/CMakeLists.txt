tilewright_test(emulator tw_emulator_files ${CMAKE_DL_LIBS})
target_compile_definitions(emulator_test PRIVATE C_COMPILER="${CMAKE_C_COMPILER}"
                                                 TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
