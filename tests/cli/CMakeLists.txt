tilewright_test(cli tw_support)
target_sources(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/regress/judgement.cpp)
target_include_directories(cli_test PRIVATE ${PROJECT_SOURCE_DIR})
