tilewright_test(cli tw_support)
target_sources(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/cli/regress/judgement.cpp)
