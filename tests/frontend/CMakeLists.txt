tilewright_test(frontend tw_frontend)
target_compile_definitions(frontend_test PRIVATE OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
